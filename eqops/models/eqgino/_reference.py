"""The state dict of the EqGINO authors' release, translated to ours."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ...spectral import orbit_partition

_RENAMED = {
    r"gno_in\.channel_mlp\.fcs": "encoder.kernel.mlp.layers",
    r"gno_out\.channel_mlp\.fcs": "decoder.kernel.mlp.layers",
    r"(lifting|projection)\.fcs": r"\1.layers",
    r"fno_blocks\.convs\.(\d+)\.radial_weight": r"blocks.\1.conv.weights.0",
    r"fno_blocks\.fno_skips\.(\d+)\.fr\.conv": r"blocks.\1.skips.0",
    r"fno_blocks\.fno_skips\.(\d+)\.fi\.conv": r"blocks.\1.skips.1",
    r"fno_blocks\.channel_mlp\.(\d+)\.fr\.fcs": r"blocks.\1.mlps.0.layers",
    r"fno_blocks\.channel_mlp\.(\d+)\.fi\.fcs": r"blocks.\1.mlps.1.layers",
    r"fno_blocks\.channel_mlp_skips\.(\d+)\.fr\.weight": r"blocks.\1.gate",
}
# Stored by the release, but without effect on its output.
_UNUSED = re.compile(
    r"_metadata|decoder\.\d\.\w+|fno_blocks\.convs\.\d+\.(bias|radius_indices)"
    r"|fno_blocks\.channel_mlp_skips\.\d+\.fi\.weight"
)


def plain_keys(checkpoint: Mapping[str, Any]) -> dict[str, Tensor]:
    """Strip Lightning's wrapping and prefix, and merge the kernels' aliases."""
    state = checkpoint.get("state_dict", checkpoint)
    return {
        key.removeprefix("operator.").replace(".integral_transform.", "."): value
        for key, value in state.items()
    }


def reference_settings(state: Mapping[str, Tensor]) -> dict[str, Any]:
    """The arguments of ``EqGINO.build`` that the shapes of the tensors fix."""

    def tensor(key: str) -> Tensor:
        if key not in state:
            raise ValueError(
                f"The state dict has no {key!r}, so it is not a whole one from the authors' "
                f"EqGINO. Its keys begin {list(state)[:3]}."
            )
        return state[key]

    index = tensor("fno_blocks.convs.0.radius_indices")
    shells = orbit_partition(len(index)).index
    indices = [value for key, value in state.items() if key.endswith("radius_indices")]
    if not all(torch.equal(index.cpu().long(), shells) for index in indices):
        raise ValueError(
            "radius_indices does not number the distinct values of |k|^2 on a cubic grid, as the "
            "authors' release does. These weights belong to another model."
        )
    groups, members = tensor("fno_blocks.convs.0.radial_weight").shape[:2]
    features = len(tensor("gno_in.channel_mlp.fcs.3.weight"))
    outputs = len(tensor("projection.fcs.1.weight"))
    return {
        "irreps_in": f"{features}x0e",
        "irreps_out": "1o" if outputs == 3 else f"{outputs}x0e",
        "conditions": tensor("lifting.fcs.0.weight").shape[1] - features,
        "size": len(index),
        "groups": groups,
        "width": groups * members,
        "depth": sum(key.endswith("radial_weight") for key in state),
    }


def translate(state: Mapping[str, Tensor], ours: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The authors' tensors under the keys and in the layout of ``ours``."""
    result = {}
    for key, value in state.items():
        if _UNUSED.fullmatch(key):
            continue
        name = key
        for pattern, replacement in _RENAMED.items():
            name = re.sub(f"^{pattern}", replacement, name)
        if value.is_complex():  # (group, in, out, shell) to (shell, group, in, real and imaginary)
            value = torch.cat([value.real, value.imag], 2).permute(3, 0, 1, 2)
        if name not in ours or value.squeeze().shape != ours[name].squeeze().shape:
            raise ValueError(
                f"{key!r}, of shape {tuple(state[key].shape)}, has no place in the published "
                "model of this width. The weights belong to another model or release."
            )
        result[name] = value.reshape(ours[name].shape)
    if missing := sorted(set(ours) - set(result)):
        raise ValueError(f"The state dict is incomplete: nothing in it gives {missing}.")
    return result
