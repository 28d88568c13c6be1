# Every target sets up what it needs in .venv, once.
# `make demo TORCH=cpu` takes torch's small CPU build from pytorch.org in place of PyPI's CUDA build.
PYTHON ?= python3
BIN := .venv/bin
FOLDERS := api cli engine messages models replay stream tracks
UV := $(BIN)/uv pip install --python $(BIN)/python --compile-bytecode $(if $(TORCH),--torch-backend $(TORCH))
export UV_SYSTEM_CERTS := 1

.PHONY: demo test lint docs graphs faults bench

demo: .venv/dev.installed
	$(BIN)/boundfor demo $(ARGS)

# torch's idle threads would spin, and take the cores from the brokers and workers of other tests.
test: lint
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

# mypy and the import rules need the folders as they are installed: together under one name.
lint: .venv/dev.installed
	rm -rf .venv/source && mkdir -p .venv/source/boundfor
	cd .venv/source/boundfor && ln -s $(addprefix ../../../,package/__init__.py $(FOLDERS)) .
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PYTHONPATH=.venv/source $(BIN)/lint-imports

# The JSON Schemas and the command reference, from the code.
docs: .venv/dev.installed
	$(BIN)/python -m docs.generate

# The default network and memory's as ONNX graphs, from their torch code.
graphs: .venv/dev.installed
	$(BIN)/python -m boundfor.models.destination.export
	$(BIN)/python -m boundfor.models.memory.export

faults: .venv/dev.installed
	$(BIN)/pytest -m slow
	$(BIN)/python -m tests.faults.suite $(ARGS)

bench: .venv/dev.installed .venv/bench.installed
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.compare $(ARGS)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "Python 3.11 to 3.14 is needed: set PYTHON")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

# uv keeps one copy of torch in its cache, and links it into each checkout.
.venv/%.installed: pyproject.toml | $(BIN)/uv
	$(UV) --editable '.[$*]'
	$(BIN)/python -m compileall -q package $(FOLDERS)
	touch $@
