"""EqGINO's formulas evaluated directly: the speed baseline, and an oracle.

It has the cost structure of the authors' release v1.1: the kernel MLP on every pair
(chunked and recomputed in the backward pass), complex FFTs, and one weight matrix gathered
per Fourier mode. On a CPU it is 1.2 to 1.9 times faster than that release.
Needs torch and scipy only. `state` is a state dict with the keys of that release.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
from scipy.spatial import cKDTree
from torch.utils.checkpoint import checkpoint

PAIRS_PER_CHUNK = 200_000


def random_state(features=8, conditions=8, outputs=3, width=64, size=32, groups=2, seed=0):
    """Weights large enough that the output really depends on the geometry."""
    generator = torch.Generator().manual_seed(seed)
    state = {}

    def draw(*shape, dtype=torch.float32):
        return torch.randn(*shape, dtype=dtype, generator=generator)

    def add_mlp(name, sizes, tail=()):
        for i, (n_in, n_out) in enumerate(pairwise(sizes)):
            state[f"{name}.fcs.{i}.weight"] = draw(n_out, n_in, *tail) * (2 / n_in) ** 0.5
            state[f"{name}.fcs.{i}.bias"] = 0.02 * draw(n_out)

    k = torch.fft.fftfreq(size, 1 / size).round().long() ** 2
    shells, index = (k[:, None, None] + k[:, None] + k).unique(return_inverse=True)
    member = width // groups
    add_mlp("gno_in.channel_mlp", [128, 80, 80, 80, features])
    add_mlp("lifting", [features + conditions, 2 * width, 2 * width, width], (1,))
    for i in range(4):
        weight = draw(groups, member, member, len(shells), dtype=torch.complex64)
        state[f"fno_blocks.convs.{i}.radial_weight"] = weight / member**0.5
        state[f"fno_blocks.convs.{i}.radius_indices"] = index.clone()
        for part in ("fr", "fi"):
            skip = draw(width, width, 1) * (0.5 / width) ** 0.5
            state[f"fno_blocks.fno_skips.{i}.{part}.conv.weight"] = skip
            add_mlp(f"fno_blocks.channel_mlp.{i}.{part}", [width, width // 2, width], (1,))
            gate = 1 + 0.2 * draw(1, width, 1, 1, 1)
            state[f"fno_blocks.channel_mlp_skips.{i}.{part}.weight"] = gate
    add_mlp("gno_out.channel_mlp", [128, 512, 256, width])
    add_mlp("projection", [width, 256, outputs], (1,))
    return state


def forward(state, pos, features, conditions, *, radius, extent=1.0, rescale=True, direction=None):
    """Predict at `pos` (N, 3) from `features` (N, F) and `conditions` (C,)."""
    size = len(state["fno_blocks.convs.0.radius_indices"])
    pos = pos - pos.mean(0)
    if rescale:
        pos = pos / (pos.norm(dim=1).max() + 1e-8)
    axis = torch.linspace(-extent, extent, size, dtype=pos.dtype, device=pos.device)
    nodes = torch.cartesian_prod(axis, axis, axis)
    v = _kernel_average(state, "gno_in", nodes, pos, features, radius)
    v = _mlp(state, "lifting", torch.cat([v, conditions.expand(len(v), -1)], 1))
    for i in range(4):
        v = _block(state, i, v, size)
    out = _mlp(state, "projection", _kernel_average(state, "gno_out", pos, nodes, v, radius))
    if direction is None:
        return out
    e1 = (direction / (direction.norm() + 1e-8)).expand_as(pos)
    e2 = torch.linalg.cross(e1, F.normalize(pos, dim=1))
    e2 = e2 / (e2.norm(dim=1, keepdim=True) + 1e-8)
    return out[:, :1] * e1 + out[:, 1:2] * e2 + out[:, 2:] * torch.linalg.cross(e1, e2)


def _mlp(state, name, x):
    depth = sum(key.startswith(f"{name}.fcs.") for key in state) // 2
    for i in range(depth):
        x = F.gelu(x) if i else x
        x = F.linear(x, state[f"{name}.fcs.{i}.weight"].flatten(1), state[f"{name}.fcs.{i}.bias"])
    return x


def _embed(t):
    phase = t[:, None] * 10000.0 ** -torch.arange(32, dtype=t.dtype, device=t.device)
    return torch.stack([phase.sin(), phase.cos()], -1).flatten(1)


def _kernel_average(state, name, queries, sources, values, radius):
    pairs = cKDTree(queries.detach().cpu().numpy()).sparse_distance_matrix(
        cKDTree(sources.detach().cpu().numpy()), radius, output_type="ndarray"
    )
    rows, columns = (torch.tensor(pairs[end].copy(), device=queries.device) for end in "ij")

    def chunk(i, j, values):
        distance = (queries[i] - sources[j]).norm(dim=1)
        code = torch.cat([_embed(queries[i].norm(dim=1)), _embed(distance)], 1)
        messages = _mlp(state, f"{name}.channel_mlp", code) * values[j]
        return values.new_zeros(len(queries), values.shape[1]).index_add(0, i, messages)

    chunks = zip(rows.split(PAIRS_PER_CHUNK), columns.split(PAIRS_PER_CHUNK), strict=True)
    total = sum(checkpoint(chunk, i, j, values, use_reentrant=False) for i, j in chunks)
    return total / rows.bincount(minlength=len(queries)).clamp(min=1)[:, None]


def _block(state, i, v, size):
    activation = F.gelu if i < 3 else (lambda x: x)
    weight = state[f"fno_blocks.convs.{i}.radial_weight"]
    per_mode = weight[..., state[f"fno_blocks.convs.{i}.radius_indices"]]
    axes = (-3, -2, -1)
    spectrum = torch.fft.fftn(v.T.reshape(len(weight), -1, size, size, size), dim=axes)
    z = torch.fft.ifftn(torch.einsum("gixyz,gioxyz->goxyz", spectrum, per_mode), dim=axes)
    z = z.reshape(v.shape[1], -1).T

    def branch(part, convolved):
        skip = F.linear(v, state[f"fno_blocks.fno_skips.{i}.{part}.conv.weight"].flatten(1))
        return _mlp(state, f"fno_blocks.channel_mlp.{i}.{part}", activation(convolved + skip))

    gate = state[f"fno_blocks.channel_mlp_skips.{i}.fr.weight"].flatten()
    return activation(branch("fr", z.real) - branch("fi", z.imag) + gate * v)
