"""Install other people's packages, run the tester on each, and print docs/tester-peers.md's table.

Their requirements conflict, so they go into three virtual environments: about 5 GB, and more with
a CUDA build of PyTorch. The exit status is 1 if any verdict or culprit is wrong.
"""

import argparse
import json
import os
import subprocess
import sys
import venv
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parents[2]
EQOPS = ["numpy", "scipy", "sympy", "safetensors", "tqdm"]  # eqops itself comes from this clone
ENVIRONMENTS = {
    "mace": ["mace-torch"],  # it pins e3nn 0.4.4
    "schnetpack": ["schnetpack", "e3nn"],
    "others": [
        *["e3nn", "nequip", "ase", "torchani", "dscribe", "egnn-pytorch", "torch-geometric"],
        *["cuequivariance-torch", "e3nn-jax", "e2cnn", "neuraloperator", "trimesh"],
        *["onnx", "onnxruntime", "onnxscript"],
    ],
}
HEADER = """\
| Package | Model | Group | Brute force | Verdict | Planted bug | Brute force | Verdict | Culprit | Lines | Cost |
|---|---|---|--:|---|---|--:|---|---|--:|--:|"""  # noqa: E501


def install(folder: Path, packages: list[str]) -> Path:
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    wanted = [f"torch=={version('torch').partition('+')[0]}", *EQOPS, *packages]
    receipt = folder / "installed.json"
    if not receipt.exists() or json.loads(receipt.read_text()) != wanted:
        venv.create(folder, with_pip=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-q", *wanted], check=True, stdout=sys.stderr
        )
        receipt.write_text(json.dumps(wanted))
    return python


def page(rows: list[dict]) -> str:
    table = [f"| {' | '.join(row['cells'])} |" for row in rows]
    calls = "\n\n".join(row["call"] for row in rows)
    return "\n".join([HEADER, *table, "", "```python", calls, "```"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--venvs", type=Path, default=ROOT / "build" / "packages")
    parser.add_argument("--only", default="", help="a pattern that a model's name must hold")
    args = parser.parse_args()
    rows = []
    for name, packages in ENVIRONMENTS.items():
        folder = args.venvs.resolve() / name
        command = [install(folder, packages), "-m", "benchmarks.packages.score", name, args.only]
        result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True, text=True)
        rows += json.loads(result.stdout)
    print(page(rows))
    sys.exit(not all(row["right"] for row in rows))


if __name__ == "__main__":
    main()
