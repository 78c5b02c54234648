"""The layers on points, as other libraries would compute them."""

import torch
from e3nn import o3
from torch import Tensor, nn

from eqops import graph


class E3nnConv(nn.Module):
    """A radius convolution from e3nn's tensor product, on torch-cluster's or vesin's neighbours.

    With ``mode="uvw"`` it has the weights of ``conv``, and computes the same function. With
    ``"uvu"`` it is NequIP's cheaper layer, which has one radial function for each path and input
    copy, and mixes the copies afterwards.
    """

    def __init__(self, conv: graph.RadiusConv, mode: str) -> None:
        super().__init__()
        kernel = conv.kernel
        self.basis, self.irreps_sh = kernel.basis, kernel.harmonics.irreps_out
        inputs, outputs = [ir for _, ir in conv.irreps_in], [ir for _, ir in conv.irreps_out]
        same = mode == "uvw"
        paths = kernel.paths if same else sorted(kernel.paths, key=lambda path: path[2])
        middle = conv.irreps_out if same else [(conv.irreps_in.count(a), c) for a, _, c in paths]
        instructions = [
            (inputs.index(a), l, outputs.index(c) if same else i, mode, True)
            for i, (a, l, c) in enumerate(paths)
        ]
        self.product = o3.TensorProduct(
            conv.irreps_in,
            self.irreps_sh,
            middle,
            instructions,
            path_normalization="none",
            shared_weights=False,
        )
        weights = torch.cat([w.detach().flatten(1) for w in kernel.weights], 1)
        self.radial = nn.Parameter(weights[:, : self.product.weight_numel].clone())
        self.mix = (
            nn.Identity() if same else o3.Linear(o3.Irreps(middle).simplify(), conv.irreps_out)
        )

    def forward(
        self,
        pos: Tensor,
        features: Tensor,
        *,
        cell: Tensor | None = None,
        edges: Tensor | None = None,
    ) -> Tensor:
        j, i, offsets = self._edges(pos, cell) if edges is None else (*edges, 0)
        offsets = pos.index_select(0, i) - pos.index_select(0, j) + offsets
        offsets = nn.functional.pad(offsets, (0, 3 - pos.shape[1]))
        harmonics = o3.spherical_harmonics(
            self.irreps_sh, offsets / self.basis.cutoff, False, "component"
        )
        weights = self.basis.of_squared(offsets.square().sum(1)) @ self.radial
        messages = self.product(features.index_select(0, j), harmonics, weights)
        sums = messages.new_zeros(len(pos), messages.shape[1])
        return self.mix(sums.scatter_add_(0, i[:, None].expand_as(messages), messages))

    def _edges(self, pos: Tensor, cell: Tensor | None) -> tuple[Tensor, Tensor, Tensor | int]:
        if cell is not None:
            i, j, shifts = vesin_pairs(pos, self.basis.cutoff, cell)
            return j, i, -shifts.to(cell) @ cell
        from torch_cluster import radius

        most = len(pos) if pos.is_cpu else 256
        i, j = radius(pos, pos, self.basis.cutoff, max_num_neighbors=most)
        return j, i, 0


def vesin_pairs(pos: Tensor, radius: float, cell: Tensor) -> list[Tensor]:
    """vesin's periodic neighbour list. In a plane the third axis is not periodic."""
    from vesin import NeighborList

    flat = 3 - pos.shape[1]
    points = nn.functional.pad(pos.detach(), (0, flat)).double().cpu().numpy()
    box = torch.block_diag(cell.detach().cpu(), torch.eye(flat)).double().numpy()
    found = NeighborList(cutoff=radius, full_list=True).compute(
        points, box, [True, True, not flat], "ijS"
    )
    i, j, shifts = (torch.from_numpy(x.astype("int64")).to(pos.device) for x in found)
    return [i, j, shifts[:, : pos.shape[1]]]


class SoftmaxAttention(nn.Module):
    """``layer``'s queries, keys and values, with PyTorch's fused softmax over all pairs."""

    def __init__(self, layer: graph.PointAttention) -> None:
        super().__init__()
        self.layer, self.irreps_in = layer, layer.irreps_in

    def forward(self, pos: Tensor, features: Tensor) -> Tensor:
        layer, r = self.layer, (pos - pos.mean(0)) / pos.var(0).sum().sqrt()
        x = torch.cat([features, r, r.square().sum(1, keepdim=True)], 1)
        q, k, v = (
            part(x).unflatten(1, (layer.heads, -1)).transpose(0, 1)[None]
            for part in (layer.to_queries, layer.to_keys, layer.to_values)
        )
        q, k = (nn.functional.pad(y, (0, v.shape[-1] - y.shape[-1])) for y in (q, k))  # to fuse
        y = nn.functional.scaled_dot_product_attention(q, k, v)
        return layer.mix(y[0].transpose(0, 1).flatten(1))
