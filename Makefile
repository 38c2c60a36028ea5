PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

# NVIDIA publishes no wheels for macOS. The tests compile with NVRTC even without a GPU;
# the demo needs the CUDA packages only where there is a driver.
HAS_GPU := $(shell command -v nvidia-smi 2>/dev/null)
CUDA := $(if $(filter Darwin,$(shell uname -s)),,[cuda])
EXTRAS_demo := $(if $(HAS_GPU),$(CUDA))
EXTRAS_test := $(CUDA)
EXTRAS_bench := $(EXTRAS_demo) $(if $(HAS_GPU),cupy-cuda13x)

.PHONY: demo test lint bench fuzz clean

demo: $(VENV)/.demo
	$(BIN)/python examples/cavity.py $(ARGS)

test: $(VENV)/.test
	$(BIN)/python -m pytest -q -n auto $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

fuzz: $(VENV)/.test
	PYTHONPATH=tests $(BIN)/python -m fuzz --count 20000 $(ARGS)

clean:
	rm -rf $(VENV) out

$(VENV)/.pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q "pip>=25.1"
	touch $@

# One stamp per dependency group of pyproject.toml.
$(VENV)/.demo $(VENV)/.test $(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: pyproject.toml $(VENV)/.pip
	$(BIN)/python -m pip install -q --group $* -e .$(EXTRAS_$*)
	$(BIN)/python -m compileall -q src
	touch $@
