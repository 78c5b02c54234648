"""neuraloperator's GINO (Li et al., NeurIPS 2023), behind the call of eqops' point models."""

from typing import NamedTuple
from unittest.mock import patch

import torch
from e3nn.o3 import Irreps
from scipy.spatial import KDTree
from torch import Tensor, nn

from ._point_model import PointModel, Shape, side_by_side


class Boxed(NamedTuple):
    pos: Tensor  # in the lattice's box
    normals: Tensor
    overall: Tensor  # the directions and the sides of the box
    distance: Tensor  # from each node to the shape, negative inside
    to_nodes: dict[str, Tensor]
    to_points: dict[str, Tensor]


class GINO(PointModel):
    """Points to a lattice, a Fourier neural operator, and back. It has no rotational symmetry.

    The lattice has ``size`` nodes a side and is stretched over each shape's bounding box; the nodes
    also see their position and signed distance. ``radius`` is in cells. ``encoder`` and
    ``decoder`` are the hidden widths of the two kernels.

    Without its optional compiled packages, neuraloperator searches all pairs on every call and
    sums neighbours in a Python loop. Both are replaced by quick equivalents, so that a comparison
    at equal time is fair to it.
    """

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        *,
        conditions: int = 0,
        directions: int = 0,
        length: float = 1.0,
        size: int = 32,
        modes: int = 16,
        width: int = 64,
        layers: int = 4,
        radius: float = 1.5,
        encoder: tuple[int, ...] = (80, 80, 80),
        decoder: tuple[int, ...] = (512, 256),
        frequencies: int = 32,
    ) -> None:
        from neuralop.models import GINO as Network

        super().__init__(irreps_in, irreps_out, length)
        self.size, self.radius = size, radius
        channels = 4 + self.irreps_in.dim
        self.network = Network(
            channels,
            self.irreps_out.dim,
            latent_feature_channels=7 + 3 * directions + conditions,
            fno_in_channels=channels,
            fno_n_modes=(modes,) * 3,
            fno_hidden_channels=width,
            fno_n_layers=layers,
            in_gno_channel_mlp_hidden_layers=list(encoder),
            out_gno_channel_mlp_hidden_layers=list(decoder),
            gno_embed_channels=frequencies,
            gno_embed_max_positions=size,
            gno_use_open3d=False,
            fno_implementation="reconstructed",
        )
        for conv in self.network.fno_blocks.convs:
            conv.weight = StoredAsReal(conv.weight.to_tensor())
        self.network.gno_in.neighbor_search = KnownNeighbours()
        self.network.gno_out.neighbor_search = KnownNeighbours()
        nodes = torch.cartesian_prod(*[torch.arange(size) - (size - 1) / 2] * 3)
        self.register_buffer("nodes", nodes, persistent=False)
        self._node_tree = KDTree(nodes.numpy())
        self.register_state_dict_post_hook(_drop_metadata)

    def prepare_shape(self, shape: Shape) -> Boxed:
        low, high = shape.pos.aminmax(dim=0)
        cell = (high - low).clamp(min=1e-3) / (self.size - 2)
        pos = (shape.pos - (low + high) / 2) / cell
        tree = KDTree(pos.numpy(force=True))
        near = self._node_tree.sparse_distance_matrix(tree, self.radius, output_type="ndarray")
        node, point = (torch.tensor(near[key].copy(), device=pos.device) for key in "ij")
        nearest = torch.tensor(tree.query(self._node_tree.data)[1], device=pos.device)
        offset = (self.nodes - pos[nearest]) * cell
        inside = (offset * shape.normals[nearest]).sum(1, keepdim=True) <= 0
        return Boxed(
            pos,
            shape.normals,
            torch.cat([shape.directions.flatten(), high - low]),
            offset.norm(dim=1, keepdim=True) * torch.where(inside, -3.0, 3.0),
            _neighbours(node, point, len(self.nodes)),
            _neighbours(point, node, len(pos)),
        )

    def predict(self, shape: Boxed, features: Tensor, conditions: Tensor) -> Tensor:
        self.network.gno_in.neighbor_search.found = shape.to_nodes
        self.network.gno_out.neighbor_search.found = shape.to_points
        on_points = side_by_side(features.new_ones(1), shape.normals, features)
        on_nodes = side_by_side(
            shape.distance, self.nodes * (2 / self.size), shape.overall, conditions
        )
        lattice = (1, self.size, self.size, self.size, -1)
        with patch("neuralop.layers.integral_transform.segment_csr", _reduce_segments):
            return self.network(
                shape.pos[None],
                self.nodes.view(lattice),
                shape.pos[None],
                x=on_points[None],
                latent_features=on_nodes.view(lattice),
            )[0]


class StoredAsReal(nn.Module):
    """Lets the fused optimiser, which every other model has, update a complex weight."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.pairs = nn.Parameter(torch.view_as_real(weight.detach()))

    def __getitem__(self, modes: tuple[slice, ...]) -> Tensor:
        return torch.view_as_complex(self.pairs)[modes]


class KnownNeighbours(nn.Module):
    found: dict[str, Tensor]

    def forward(self, **_: object) -> dict[str, Tensor]:
        return self.found


def _drop_metadata(module: nn.Module, state: dict, *_: object) -> None:
    """neuraloperator keeps its constructor's arguments among the weights."""
    state.pop("_metadata", None)


def _neighbours(target: Tensor, source: Tensor, count: int) -> dict[str, Tensor]:
    return {
        "neighbors_index": source[target.argsort(stable=True)],
        "neighbors_row_splits": torch.bincount(target + 1, minlength=count + 1).cumsum(0),
    }


def _reduce_segments(values: Tensor, splits: Tensor, reduction: str, use_scatter: bool) -> Tensor:
    counts = splits[0].diff()
    sums = values.new_zeros(len(counts), values.shape[-1])
    sums = sums.index_add(0, torch.repeat_interleave(counts), values[0])
    return (sums / counts.clamp(min=1)[:, None] if reduction == "mean" else sums)[None]
