PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test properties lint docs speed cuda

demo: .venv/with-train
	$(BIN)/eqops demo

test: .venv/with-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal

# Every property test, on hundreds of fresh examples.
properties: .venv/with-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto -m hypothesis --hypothesis-profile=thorough

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

docs: .venv/with-dev
	$(BIN)/sphinx-build -q -W --keep-going docs build/docs

speed: .venv/with-dev
	$(BIN)/python -m benchmarks.speed --slow

# Needs a CUDA build of PyTorch in .venv.
cuda: .venv/with-dev
	$(BIN)/python -c "import torch; print(torch.cuda.get_device_name())"
	$(BIN)/python -m pytest -q tests/devices
	$(BIN)/python -m benchmarks.speed eqgino steerable spectral --device cuda

.venv:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml constraints.txt | .venv
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable ".[$*]"
	touch $@
