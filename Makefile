PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

# The tests use NVRTC and AMD's bindings even without a GPU, wherever the vendors have wheels.
# The demo needs the CUDA packages only where there is a driver.
PLATFORM := $(shell uname -sm)
HAS_GPU := $(shell command -v nvidia-smi 2>/dev/null)
EXTRAS_demo := $(if $(HAS_GPU),[cuda])
EXTRAS_bench := $(EXTRAS_demo) $(if $(HAS_GPU),cupy-cuda13x)
ifeq ($(PLATFORM),Linux x86_64)
EXTRAS_test := [cuda,hip,opencl]
STAGES := cpu opencl hip corpus
else ifeq ($(word 1,$(PLATFORM)),Darwin)
EXTRAS_test := [metal]
STAGES := cpu metal
else
EXTRAS_test := [cuda,opencl]
STAGES := cpu opencl corpus
endif

# With STRICT=true a missing toolchain fails its tests. A machine that merely sets CI skips them.
export CI := $(STRICT)
# With IN_TWO_PARTS=true, `test` records its kernels and `test-all` goes on from there.
# With BRIEF=true, the two slowest stages leave out some work that the CPU's stage has covered.
ifdef BRIEF
MESH_FOLDERS := analysis blocks exchange expressions files pieces sources temporal tracing
NOT_ON_OPENCL := $(addprefix --ignore=tests/,benchmarks examples $(addprefix dataset/,$(MESH_FOLDERS)))
CORPUS_SAMPLE := --limit 1800
endif

TESTING := $(VENV)/.test $(addprefix $(VENV)/share/pyobjc-metal/,12.1 13.1)
CORPUS := out/corpus
RECORD := TACK_TEST_CORPUS="$(CURDIR)/$(CORPUS)"
# Idle BLAS threads spin, on the cores that the other workers need.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto
TOOL := PYTHONPATH=tests $(BIN)/python -m

# HIP's double compiles each kernel with g++, so it gets the tests that are about a GPU's runtime.
ON_THE_DOUBLE := tests/backends/hip/test_hip_runtime.py tests/algorithms/test_gpu_primitives.py \
	tests/backends/hip/test_borrowed_streams.py \
	tests/conformance/test_command_line.py::test_the_device_under_test_passes_the_check \
	tests/algorithms/test_sorting.py::test_sorting_on_every_engine \
	$(addprefix tests/frontend/features/test_,print.py workgroups.py) \
	tests/communication/test_gpu_memory.py tests/codegen/test_gpu_atomics.py \
	$(addprefix tests/defaults/test_,deferred_faults.py gpu_print.py indices.py) \
	$(addprefix tests/frontend/test_,arithmetic.py memory.py) \
	$(addprefix tests/lang/test_,array_reductions.py copies.py textures.py)

.PHONY: demo test test-all test-cpu test-opencl test-metal test-hip test-corpus test-package dist lint docs bench fuzz clean
.NOTPARALLEL:

demo: $(VENV)/.demo
	$(BIN)/python examples/cavity.py $(ARGS)

# The quick suite, or else the tests at the paths in ARGS, which may need all the test packages.
NAMED := $(wildcard $(subst ::, ,$(ARGS)))
test: $(if $(NAMED)$(TACK_TEST_DEVICE),$(TESTING),$(VENV)/.quick)
	$(if $(IN_TWO_PARTS),rm -rf $(CORPUS) && $(RECORD)) $(PYTEST) $(if $(NAMED),,--part=quick) $(ARGS)

# Every stage; or, given ARGS or TACK_TEST_DEVICE, one run of pytest.
ifeq ($(ARGS)$(TACK_TEST_DEVICE),)
test-all:
	$(if $(IN_TWO_PARTS),,rm -rf $(CORPUS))
	$(MAKE) --no-print-directory $(addprefix test-,$(STAGES))
else
test-all: $(TESTING)
	$(PYTEST) $(ARGS)
endif

test-cpu: $(TESTING)
	$(RECORD) $(PYTEST) $(if $(IN_TWO_PARTS),--part=rest) $(ARGS)

test-opencl: $(VENV)/.test
	$(RECORD) OPENBLAS_NUM_THREADS=1 $(TOOL) support.devices.pocl_choice -q -n auto $(NOT_ON_OPENCL) $(ARGS)

# The check comes first, as it says in one line why a device cannot start.
test-metal: $(TESTING)
	$(BIN)/python -m tack check metal
	TACK_TEST_DEVICE=metal $(PYTEST) $(ARGS)

test-hip: $(VENV)/.test
	$(RECORD) $(TOOL) support.devices.hip_double -q -n auto $(or $(ARGS),$(ON_THE_DOUBLE))

# The kernels that the stages above recorded, through each vendor's compiler.
test-corpus: $(VENV)/.test
	$(TOOL) corpus $(CORPUS) $(CORPUS_SAMPLE) $(ARGS)

# One worker for each of the two environments that it installs into.
test-package: $(VENV)/.package
	$(BIN)/python -m pytest -q -n 2 -rP tests/package/check_*.py $(ARGS)

dist: $(VENV)/.package
	$(BIN)/python -m build

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

fuzz: $(VENV)/.test
	PYTHONPATH=tests $(BIN)/python -m fuzz --count 20000 $(ARGS)

clean:
	rm -rf $(VENV) out dist

$(VENV)/.pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q "pip>=25.1"
	touch $@

# One stamp per dependency group of pyproject.toml.
$(addprefix $(VENV)/.,demo quick test lint docs package bench): $(VENV)/.%: pyproject.toml $(VENV)/.pip
	$(BIN)/python -m pip install -q --group $* -e .$(EXTRAS_$*)
	$(BIN)/python -m compileall -q src
	touch $@

# Metal's tests read pyobjc's record of the selectors, which a wheel for macOS has on any system.
$(VENV)/share/pyobjc-metal/%: | $(VENV)/.pip
	$(BIN)/python -m pip install -q --no-deps --no-compile --only-binary=:all: --python-version 3.11 \
		--platform macosx_11_0_universal2 --platform macosx_10_9_universal2 \
		--target $@ pyobjc-framework-Metal==$*
