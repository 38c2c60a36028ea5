import gc
import importlib.util
import itertools
import textwrap
from collections import Counter

import pytest
from support.devices.pocl_header import shorten_header
from support.engines import DEVICE, NAMES, SimdOnly, engine_device
from support.quick_suite import has_quick_tests, is_quick

import tack
import tack.cache
from tack.runtime.backend import Lack
from tack.runtime.dispatch import backend_of

_module_numbers = itertools.count()

if DEVICE.startswith("opencl"):
    # These run the same whatever the device, and other vendors' compilers must not meet PoCL's.
    collect_ignore = [
        "corpus",
        "backends/cpu",
        "backends/hip",
        "ir",
        "backends/level_zero",
        "backends/metal",
        "dataset/filters/cutting/test_cases.py",
    ]
    _FOR_CPUS = "accumulators", "inner_loops", "records", "rows", "streams"
    collect_ignore += [f"codegen/test_{x}.py" for x in _FOR_CPUS]
    collect_ignore += [f"benchmarks/test_{x}_suite.py" for x in ("meshes", "primitives")]
    collect_ignore += ["frontend/library/test_scripts.py", "fuzz/test_oracle.py"]


def pytest_addoption(parser):
    parser.addoption(
        "--part", choices=["quick", "rest"], help="the tests of quick_suite.py, or all the others"
    )


def pytest_ignore_collect(collection_path, config):
    """The other files may import what `make test` does not install."""
    if config.getoption("part") == "quick" and not has_quick_tests(collection_path):
        return True
    return None


def pytest_collection_modifyitems(config, items):
    if part := config.getoption("part"):
        parts = {"quick": [], "rest": []}
        for item in items:
            parts["quick" if is_quick(item.path, item.name) else "rest"].append(item)
        items[:] = parts.pop(part)
        config.hook.pytest_deselected(items=parts.popitem()[1])


def pytest_terminal_summary(terminalreporter):
    """Each reason for a skip, once. `-rs` would repeat it for every test function."""
    reports = terminalreporter.stats.get("skipped", [])
    for reason, count in sorted(Counter(report.longrepr[2] for report in reports).items()):
        terminalreporter.write_line(f"{count:5} skipped: {reason.removeprefix('Skipped: ')}")


def pytest_collection_finish():
    """Otherwise a tenth of the run goes to searching the tests and their imports for cycles."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _keep_out_of_the_users_cache(tmp_path_factory):
    """The tests compile for real. Those of the cache, and subprocesses, get one of their own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TACK_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("TACK_CACHE", raising=False)
        tack.cache.configure(mode="off")
        if DEVICE.startswith("opencl"):
            patch.setenv("POCL_CACHE_DIR", str(tmp_path_factory.mktemp("pocl")))
            shorten_header(patch, tmp_path_factory.mktemp("include"))
        yield


def _lack_behind(error):
    """That of an error, or of one that it passes on behind a kernel's name or a rank's number."""
    while error is not None and not hasattr(error, "_lack"):
        error = error.__cause__ or error.__context__
    return getattr(error, "_lack", None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A test is skipped if it needs denormals, f64 or atomics that the device says it lacks."""
    if item.get_closest_marker("denormals") and backend_of(DEVICE).flushed_dtypes:
        pytest.skip(f"{DEVICE} flushes denormals")
    try:
        return (yield)
    except TypeError as error:
        backend, lack = backend_of(DEVICE), _lack_behind(error)
        if lack == Lack(backend.label, tack.f64) and not backend.supports_f64:
            pytest.skip(f"{DEVICE} has no f64")
        wide_atomics = [Lack(backend.label, x, is_atomic=True) for x in (tack.i64, tack.u64)]
        if lack in wide_atomics and tack.i64 not in backend.supported_atomic_dtypes:
            pytest.skip(f"{DEVICE} has no 64-bit atomics")
        raise


@pytest.fixture(params=NAMES)
def engine(request, monkeypatch):
    """Runs the test once per engine, as the default device. Gives the engine's name."""
    device = engine_device(request.param)
    if request.node.get_closest_marker("scalar_fallback"):
        monkeypatch.setattr(SimdOnly, "allows_fallback", True)
    with device:
        yield request.param


@pytest.fixture
def device():
    """Runs the test once, on the device that users get: the CPU, or `TACK_TEST_DEVICE`."""
    with tack.device(DEVICE) as chosen:
        yield chosen


@pytest.fixture
def load(tmp_path):
    """Writes source to a file, after `import math` and `import tack`, and imports it."""

    def load(source, *, prelude="import math\nimport tack\n"):
        path = tmp_path / f"generated_{next(_module_numbers)}.py"
        path.write_text(prelude + textwrap.dedent(source), encoding="utf-8")
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load
