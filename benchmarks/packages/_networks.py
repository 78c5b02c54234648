"""Networks on points, meshes and grids."""

import itertools
from functools import partial

import numpy as np
import torch
from torch import nn

from eqops.testing import (
    Adapter,
    Faces,
    Grid,
    Points,
    Representation,
    Scalars,
    Vectors,
    check_equivariance,
)

from ._case import Case, after, enlarge_weights, plain

QUARTER_TURNS = [np.eye(3)[[1, 2, 0]], np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])]


def rotated(x, r):
    return x @ torch.tensor(r.T).to(x)


def e3nn_network():
    from e3nn.nn.models.gate_points_2101 import Network

    model = Network(
        "0e", "4x0e + 2x1o + 2e", "1o", None, "0e + 1o + 2e", layers=2, max_radius=3.0,
        number_of_basis=4, radial_layers=1, radial_neurons=8, num_neighbors=8, num_nodes=12,
        reduce_output=False,
    )  # fmt: skip
    graph = {"pos": torch.randn(12, 3), "x": torch.randn(12, 1)}

    def check():
        return check_equivariance(
            model, graph, inputs={"pos": Points(), "x": "0e"}, output="1o",
            group="E3 + permutations",
        )  # fmt: skip

    def undone(r):
        return [plain(model(graph | {"pos": rotated(graph["pos"], r)})) @ r]

    plant = after(model, "layers.0.second", nn.ReLU())
    return Case(
        "e3nn", "Gate network", check, lambda: model(graph), undone, "ReLU on irreps", plant
    )


def pyg_ppfconv():
    from torch_geometric.data import Data
    from torch_geometric.nn import MLP, PPFConv

    model = PPFConv(MLP([4, 16, 8]), add_self_loops=False)
    edges = torch.combinations(torch.arange(12)).T
    data = Data(pos=torch.randn(12, 3), normal=torch.randn(12, 3), edge_index=edges)

    def check():
        return check_equivariance(
            lambda d: model(None, d.pos, d.normal, d.edge_index), data,
            inputs={"pos": Points(), "normal": Vectors()}, output="8x0e", group="E3 + permutations",
        )  # fmt: skip

    def plant():
        model.local_nn = nn.Sequential(nn.Identity(), model.local_nn)
        model.message = lambda x_j, pos_i, pos_j, **_: model.local_nn(
            nn.functional.pad(pos_j - pos_i, (0, 1))
        )
        return ["local_nn.1.act"]

    def undone(r):
        return [model(None, rotated(data.pos, r), rotated(data.normal, r), edges)]

    def call():
        return model(None, data.pos, data.normal, edges)

    return Case("torch-geometric", "PPFConv", check, call, undone, "Offsets into the MLP", plant)


def egnn():
    from egnn_pytorch import EGNN_Network

    model = EGNN_Network(depth=3, dim=8, num_nearest_neighbors=5, norm_coors=True)
    h, pos = torch.randn(1, 12, 8), torch.randn(1, 12, 3)

    def check():
        return check_equivariance(
            model, (h, pos), inputs=("8x0e", Points()), output=("8x0e", Points()), group="E3"
        )

    def undone(r):
        features, points = model(h, rotated(pos, r))
        return [features, plain(points) @ r]

    plant = after(model, "layers.1.1.coors_norm", nn.Tanh())
    return Case(
        "egnn-pytorch", "EGNN", check, lambda: model(h, pos), undone, "tanh on offsets (faint)",
        plant, train=partial(enlarge_weights, model),
    )  # fmt: skip


def cuequivariance_layers():
    import cuequivariance as cue
    import cuequivariance_torch as cuet

    irreps = cue.Irreps("O3", "4x1o")
    layers = [cuet.Linear(irreps, irreps, layout=cue.mul_ir, method="naive") for _ in range(2)]
    model, x = nn.Sequential(*layers), torch.randn(16, 12)

    def check():
        return check_equivariance(model, x, inputs="4x1o", output="4x1o")

    def undone(r):
        return [plain(model(rotated(x.view(16, 4, 3), r).flatten(1))).reshape(16, 4, 3) @ r]

    plant = after(model, "0", nn.LayerNorm(12))
    name = "cuequivariance-torch"
    return Case(
        name, "Linear layers", check, lambda: model(x), undone, "LayerNorm on vectors", plant
    )


def e3nn_jax_product():
    import e3nn_jax as e3nn
    import jax

    activation = [lambda x: x]
    pos = jax.numpy.asarray(np.random.randn(12, 3))

    def network(pos):
        x = e3nn.spherical_harmonics("1o + 2e", pos - pos.mean(0), normalize=False)
        y = e3nn.tensor_product(x, e3nn.mean(x, axis=0), filter_ir_out=["1o"])
        return e3nn.IrrepsArray(y.irreps, activation[0](y.array))

    model = jax.jit(network)

    def check():
        return check_equivariance(model, pos, inputs=Points(), output="2x1o", group="E3")

    def plant():
        activation[0] = jax.nn.silu
        jax.clear_caches()
        return []

    def undone(r):
        return [np.asarray(model(pos @ r.T).array).reshape(12, 2, 3) @ r]

    def call():
        return jax.block_until_ready(model(pos))

    return Case("e3nn-jax", "Tensor product", check, call, undone, "SiLU on vectors", plant)


def onnx_runtime():
    import onnxruntime

    class Pull(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = nn.Sequential(nn.Linear(1, 8), nn.SiLU(), nn.Linear(8, 1))
            self.last = nn.Identity()

        def forward(self, pos):
            offsets = pos[:, None] - pos
            return self.last((offsets * self.net((offsets**2).sum(-1, keepdim=True))).mean(1))

    def export():
        program = torch.onnx.export(source, (torch.from_numpy(pos),), dynamo=True, verbose=False)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(program.model_proto.SerializeToString(), options)

    source, pos = Pull().eval(), np.random.randn(12, 3).astype(np.float32)
    session = export()

    def check():
        return check_equivariance(
            lambda pos: session.run(None, {"pos": pos}), pos,
            inputs=Points(), output=Vectors(), group="E3",
        )  # fmt: skip

    def plant():
        nonlocal session
        source.last = nn.Tanh()
        session = export()
        return []

    def undone(r):
        return [session.run(None, {"pos": (pos @ r.T).astype(np.float32)})[0] @ r]

    def call():
        return session.run(None, {"pos": pos})

    return Case("onnxruntime", "Message passing", check, call, undone, "tanh on vectors", plant)


def trimesh_normals():
    import trimesh

    mesh = trimesh.creation.icosphere(1)
    mesh.vertices += 0.05 * np.random.randn(*mesh.vertices.shape)

    def build(arrays):
        return trimesh.Trimesh(*arrays, process=False)

    def check():
        spec = Adapter((Points(), Faces()), lambda m: (m.vertices, m.faces), build)
        return check_equivariance(
            lambda m: (m.volume, m.face_normals), mesh, inputs=spec, output=("0e", "1o"), group="E3"
        )

    def undone(r):
        other = build((mesh.vertices @ r.T, mesh.faces[:, :: round(np.linalg.det(r))]))
        return [other.volume, other.face_normals @ r]

    def call():
        other = build((mesh.vertices, mesh.faces))
        return other.volume, other.face_normals

    return Case("trimesh", "Volume, normals", check, call, undone)


def e2cnn_network():
    from e2cnn import gspaces
    from e2cnn import nn as enn

    space = gspaces.Rot2dOnR2(4)
    scalar = enn.FieldType(space, [space.trivial_repr])
    hidden = enn.FieldType(space, 2 * [space.regular_repr])
    convolutions = [enn.R2Conv(a, hidden, 3, padding=1) for a in (scalar, hidden, hidden)]
    model = enn.SequentialModule(
        convolutions[0], enn.InnerBatchNorm(hidden), enn.ReLU(hidden), convolutions[1],
        enn.ReLU(hidden), convolutions[2],
    )  # fmt: skip
    image = enn.GeometricTensor(torch.randn(2, 1, 12, 12), scalar)

    def check():
        regular = Grid(Representation.regular("C4"), channel_dim=1)
        return check_equivariance(model, image, inputs=Grid("0e", 1), output=regular, group="C4")

    def undone(k):
        return [model(image.transform(k)).transform(-k % 4).tensor]

    def plant():
        convolutions[1].stride = 2
        return ["3"]

    bug = "Stride 2 on an even grid"
    return Case(
        "e2cnn", "Steerable CNN", check, lambda: model(image), undone, bug, plant, (1, 2, 3), 0
    )


def neuraloperator_fno():
    from neuralop.models import FNO

    model = FNO((4, 4, 4), 1, 1, hidden_channels=4, n_layers=2, positional_embedding=None)
    field, scalar = torch.randn(1, 1, 8, 8, 8), Grid("0e", channel_dim=1)

    def check():
        return check_equivariance(model, field, inputs=scalar, output=scalar, group="shifts")

    def undone(cells):
        return [model(field.roll(cells, 2)).roll(-cells, 2)]

    plant = after(model, "fno_blocks.convs.1", nn.AvgPool3d(3, 1, 1))
    return Case(
        "neuraloperator",
        "FNO",
        check,
        lambda: model(field),
        undone,
        "Zero padding",
        plant,
        (1, 3),
        0,
    )


def _gino(name, group, elements, culprits):
    from neuralop.models import GINO

    model = GINO(
        1, 1, in_gno_radius=0.9, out_gno_radius=0.9, fno_in_channels=1, fno_n_modes=(2, 2, 2),
        fno_hidden_channels=4, fno_n_layers=1, gno_embed_channels=2,
        in_gno_channel_mlp_hidden_layers=[8], out_gno_channel_mlp_hidden_layers=[8],
        gno_use_open3d=False, gno_use_torch_scatter=False,
    )  # fmt: skip
    nodes = list(itertools.product(np.linspace(-1, 1, 4), repeat=3))
    lattice = torch.tensor(nodes, dtype=torch.float32).view(1, 4, 4, 4, 3)
    pos, x = 2 * torch.rand(1, 30, 3) - 1, torch.randn(1, 30, 1)

    def check():
        return check_equivariance(
            lambda pos, x: model(pos, lattice, pos, x), (pos, x),
            inputs=(Points(), Scalars()), output="0e", group=group,
        )  # fmt: skip

    def undone(r):
        return [model(rotated(pos, r), lattice, rotated(pos, r), x)]

    def call():
        return model(pos, lattice, pos, x)

    return Case("neuraloperator", name, check, call, undone, elements=elements, culprits=culprits)


def neuraloperator_gino():
    """Its encoder's kernel reads coordinates."""
    inside = ["", ".integral_transform", ".integral_transform.channel_mlp"]
    return _gino("GINO", "O", QUARTER_TURNS, [f"gno_in{part}" for part in inside])
