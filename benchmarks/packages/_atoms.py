"""Interatomic potentials and descriptors."""

from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import nn

from eqops.testing import Points, Scalars, Tensors, Vectors, check_equivariance

from ._case import Case, after, enlarge_weights, plain

SHIFT = np.array([0.3, -0.7, 1.1])


def crystal():
    from ase.build import bulk

    atoms = bulk("Cu", cubic=True)
    atoms.set_cell(atoms.cell @ (np.eye(3) + 0.05 * np.random.randn(3, 3)), scale_atoms=True)
    atoms.rattle(0.2)
    return atoms


def ethanol():
    from ase.build import molecule

    atoms = molecule("CH3CH2OH")
    atoms.rattle(0.05)
    return atoms


def moved(atoms, r):
    other = atoms.copy()
    other.set_cell(atoms.cell @ r.T)
    other.positions = atoms.positions @ r.T + SHIFT * (1 - r[0, 0])
    other.calc = atoms.calc
    return other


def undo(r, energy, forces, stress=None):
    stresses = [] if stress is None else [r.T @ plain(stress) @ r]
    return [energy, plain(forces) @ r, *stresses]


def _calculator(package, model, atoms, **bug):
    def check():
        return check_equivariance(
            lambda a: (a.get_potential_energy(), a.get_forces(), a.get_stress()), atoms,
            inputs={"positions": Points(), "cell": Vectors(per_point=False)},
            output=("0e", Vectors(), Tensors(order="voigt")), group="E3 + permutations",
        )  # fmt: skip

    def undone(r):
        a = moved(atoms, r)
        return undo(r, a.get_potential_energy(), a.get_forces(), a.get_stress(voigt=False))

    def call():
        atoms.calc.reset()
        return atoms.get_potential_energy(), atoms.get_forces(), atoms.get_stress()

    return Case(package, model, check, call, undone, **bug)


def ase_emt():
    from ase.calculators.emt import EMT

    class Swapped(EMT):
        def get_stress(self, atoms=None):
            return super().get_stress(atoms)[[0, 1, 2, 5, 3, 4]]

    def plant():
        atoms.calc = Swapped()
        return []

    atoms = crystal()
    atoms.calc = EMT()
    return _calculator("ase", "EMT, crystal", atoms, bug="Stress in VTK's order", plant=plant)


def _mace():
    from e3nn import o3
    from mace import modules

    block = modules.interaction_classes["RealAgnosticResidualInteractionBlock"]
    return modules.MACE(
        r_max=3.0, num_bessel=4, num_polynomial_cutoff=5, max_ell=2, interaction_cls=block,
        interaction_cls_first=block, num_interactions=2, num_elements=1, correlation=2,
        hidden_irreps=o3.Irreps("4x0e + 4x1o"), MLP_irreps=o3.Irreps("4x0e"), radial_MLP=[8],
        atomic_energies=np.array([-3.0]), avg_num_neighbors=12, atomic_numbers=[29],
        gate=torch.nn.functional.silu,
    )  # fmt: skip


def mace_batch():
    from mace import data, tools

    def collate(atoms):
        table = tools.AtomicNumberTable([29])
        graph = data.AtomicData.from_config(data.config_from_atoms(atoms), table, cutoff=3.0)
        return tools.torch_geometric.Batch.from_data_list([graph])

    model, atoms = _mace(), crystal()
    batch = collate(atoms)

    def check():
        return check_equivariance(
            lambda batch: model(batch.to_dict(), compute_stress=True), batch, group="E3",
            inputs={"positions": Points(), "cell": Vectors(), "shifts": Vectors(), ...: None},
            output={"energy": "0e", "forces": Vectors(), "stress": Tensors(), ...: None},
        )  # fmt: skip

    def undone(r):
        out = model(collate(moved(atoms, r)).to_dict(), compute_stress=True)
        return undo(r, out["energy"], out["forces"], out["stress"])

    def call():
        return model(batch.clone().to_dict(), compute_stress=True)

    plant = after(model, "products.0", nn.SiLU())
    return Case(
        "mace-torch", "MACE, crystal", check, call, undone, "SiLU on vectors (faint)", plant,
        train=partial(enlarge_weights, model),
    )  # fmt: skip


def mace_calculator():
    from mace.calculators import MACECalculator

    atoms = crystal()
    atoms.calc = MACECalculator(models=_mace(), default_dtype="float64")
    plant = after(atoms.calc.models[0], "interactions.1.linear", nn.Tanh())
    name = "MACECalculator, float64"
    return _calculator("mace-torch", name, atoms, bug="tanh on messages", plant=plant)


def nequip():
    from nequip.data import compute_neighborlist_, from_ase
    from nequip.data.transforms import ChemicalSpeciesToAtomTypeMapper
    from nequip.model import NequIPGNNModel
    from nequip.utils.global_state import set_global_state

    def collate(atoms):
        types = ChemicalSpeciesToAtomTypeMapper(["Cu"], {"Cu": "Cu"})
        return compute_neighborlist_(types(from_ase(atoms)), r_max=3.0)

    set_global_state()
    model = NequIPGNNModel(
        seed=0, model_dtype="float32", type_names=["Cu"], r_max=3.0, num_layers=3, l_max=2,
        num_features=4, radial_mlp_width=8, avg_num_neighbors=12,
    )  # fmt: skip
    atoms = crystal()
    graph = collate(atoms)

    def check():
        return check_equivariance(
            model, graph, inputs={"pos": Points(), "cell": Vectors(), ...: None}, group="E3",
            output={"total_energy": "0e", "forces": Vectors(), "stress": Tensors(), ...: None},
        )  # fmt: skip

    def undone(r):
        out = model(collate(moved(atoms, r)))
        return undo(r, out["total_energy"], out["forces"], out["stress"])

    plant = after(model, "model.func.layer1_convnet.equivariant_nonlin", nn.ReLU())
    name = "NequIP, float32 in float64"
    return Case("nequip", name, check, lambda: model(dict(graph)), undone, "ReLU on irreps", plant)


def schnetpack_painn():
    torch.utils.data.dataloader.T_co = TypeVar("T_co")  # 2.0.4 imports what PyTorch has removed
    import schnetpack as spk

    painn = spk.representation.PaiNN(8, 2, spk.nn.GaussianRBF(4, 3.0), spk.nn.CosineCutoff(3.0))
    heads = [spk.atomistic.Atomwise(8, output_key="energy"), spk.atomistic.Forces()]
    model = spk.model.NeuralNetworkPotential(painn, [spk.atomistic.PairwiseDistances()], heads)
    convert = spk.interfaces.AtomsConverter(spk.transform.ASENeighborList(3.0))
    atoms = ethanol()
    batch = convert(atoms)

    def check():
        return check_equivariance(
            model, batch, inputs={"_positions": Points(), ...: None},
            output={"energy": "0e", "forces": Vectors()}, group="E3",
        )  # fmt: skip

    def undone(r):
        out = model(convert(moved(atoms, r)))
        return undo(r, out["energy"], out["forces"])

    plant = after(model, "representation.mixing.0.mu_channel_mix", nn.Dropout(0.1))
    bug = "Dropout on components"
    return Case("schnetpack", "PaiNN", check, lambda: model(dict(batch)), undone, bug, plant)


def torchani_ani():
    from torchani.arch import simple_ani

    model = simple_ani(("H", "C", "O"), "wb97x-631gd", repulsion=False, strategy="pyaev")
    atoms = ethanol()
    species, pos = torch.tensor(atoms.numbers)[None], torch.tensor(atoms.positions).float()[None]

    def check():
        return check_equivariance(
            lambda z, pos: model((z, pos)).energies, (species, pos),
            inputs=(Scalars(), Points()), output="0e", group="E3 + permutations",
        )  # fmt: skip

    def undone(r):
        x = torch.tensor(moved(atoms, r).positions).float()[None].requires_grad_()
        # Self energies drown the rest in float32, but not in the gradient.
        return [plain(torch.autograd.grad(model((species, x)).energies, x)[0]) @ r]

    def stretch(found):
        offsets = found.diff_vectors * torch.tensor([1, 1, 1.3])
        return found._replace(diff_vectors=offsets, distances=offsets.norm(dim=-1))

    plant = after(model, "potentials.nnp.aev_computer.neighborlist", stretch)
    return Case(
        "torchani", "ANI", check, lambda: model((species, pos)), undone, "Stretched offsets", plant
    )


def dscribe_soap():
    from dscribe.descriptors import SOAP

    soap, atoms = SOAP(species=["H", "C", "O"], r_cut=3.0, n_max=2, l_max=2), ethanol()

    def check():
        return check_equivariance(
            soap.create, atoms, inputs=Points(), output=Scalars(), group="E3 + permutations"
        )

    return Case(
        "dscribe",
        "SOAP",
        check,
        lambda: soap.create(atoms),
        lambda r: [soap.create(moved(atoms, r))],
    )
