"""Score the tester on the models of one environment, and print the rows as JSON."""

import inspect
import json
import os
import re
import sys
import textwrap
import time
import warnings
from contextlib import redirect_stdout
from importlib.metadata import version

os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # e3nn 0.4.4 loads its own constants that way

import numpy as np
import torch

from . import _atoms, _networks
from ._case import Case

MAKERS = {
    "mace": [_atoms.mace_batch, _atoms.mace_calculator],
    "schnetpack": [_atoms.schnetpack_painn],
    "others": [
        *[_atoms.nequip, _atoms.ase_emt, _atoms.torchani_ani, _atoms.dscribe_soap],
        *[_networks.e3nn_network, _networks.pyg_ppfconv, _networks.egnn],
        *[_networks.cuequivariance_layers, _networks.e3nn_jax_product, _networks.onnx_runtime],
        *[_networks.trimesh_normals, _networks.e2cnn_network],
        *[_networks.neuraloperator_fno, _networks.neuraloperator_gino],
    ],
}
ROUNDING = 1e-4  # brute force below this means equivariant


def score(case: Case) -> dict:
    error = case.brute_force()
    start = time.process_time()
    report = case.check()
    took = time.process_time() - start
    start = time.process_time()
    with torch.set_grad_enabled(True):
        for _ in range(report.calls):
            case.call()
    cost = f"{took:.2f} / {time.process_time() - start:.2f}"
    if case.culprits is None:
        right = error < ROUNDING and report.passed
        cells = [f"{error:.0e}", report.verdict, case.bug, "", "", ""]
    else:
        right = error > ROUNDING and report.verdict == "failed" and report.culprit in case.culprits
        cells = [f"{error:.0e}", report.verdict, "None needed", "", "", f"`{report.culprit}`"]
    print(case.model, report, sep="\n", file=sys.stderr)
    if case.plant:
        culprits, planted = case.plant(), case.check()
        if case.train:
            case.train()
        planted_error = case.brute_force()
        right &= planted_error > 100 * error and planted.verdict == "failed"
        right &= planted.culprit in (culprits or [None])
        culprit = f"`{planted.culprit}`" if planted.culprit else "None"
        cells[3:] = [f"{planted_error:.0e}", planted.verdict, culprit]
        print(case.bug, planted, sep="\n", file=sys.stderr)
    lines = textwrap.dedent(inspect.getsource(case.check)).splitlines()[1:]
    call = re.sub(r"\breturn |  # fmt: skip", "", textwrap.dedent("\n".join(lines)))
    package = f"{case.package} {version(case.package)}" + " (WRONG)" * (not right)
    return {
        "right": bool(right) and len(lines) <= 5,
        "cells": [package, case.model, report.group, *cells, str(len(lines)), cost],
        "call": f"# {case.package}: {case.model}\n{call}",
    }


def main() -> None:
    environment, pattern = sys.argv[1:]
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    rows = []
    for maker in MAKERS[environment]:
        if re.search(pattern, maker.__name__):
            torch.set_default_dtype(torch.float32)  # some packages change it
            torch.manual_seed(0)
            np.random.seed(0)
            with redirect_stdout(sys.stderr):
                rows.append(score(maker()))
                print(json.dumps(rows[-1]))
    print(json.dumps(rows))


if __name__ == "__main__":
    main()
