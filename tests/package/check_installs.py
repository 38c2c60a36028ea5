"""An installed Tack works on the oldest and the newest versions that it supports."""

import pytest
from package.installing import OLDEST

# What leans on the version of Python or NumPy: the syntax tree, code objects and annotations, the
# layout of objects, the C API, recursion, pickles, promotion, conversions and DLPack.
CORE_TESTS = """
    lang/test_access.py
    lang/test_array_reductions.py
    lang/test_creation.py
    lang/test_pointers.py
    cache/test_entries.py
    runtime/test_native_path.py
    interop/test_dlpack_export.py
    interop/test_dlpack_import.py
    ir/test_arithmetic.py
    frontend/test_constants.py
    frontend/test_errors.py
    frontend/test_functions.py
    frontend/test_kernels.py
    frontend/test_limits.py::test_a_chain_of_a_thousand_branches[interpreter]
    frontend/test_limits.py::test_a_sum_of_a_thousand_terms[scalar]
    frontend/test_limits.py::test_calls_inline_to_the_limit_of_depth
    frontend/test_sources.py
    arrays/test_implicit_arrays_host.py
    test_random.py
    frontend/objects/test_object_attributes.py
    frontend/objects/test_object_errors.py
    frontend/objects/test_object_lifetimes.py
    runtime/processes
    runtime/test_calling.py
""".split()


@pytest.fixture(
    params=[
        pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ("oldest", "newest")
    ]
)
def environment(request):
    return request.getfixturevalue(request.param)


def test_a_kernel_and_a_contour_run_with_a_cold_cache_and_a_warm_one(environment):
    program = environment.copy("tests/package/first_program.py")
    for _ in range(2):
        assert environment.run("-W", "error", program) == "done\n"


@pytest.mark.xdist_group("oldest")
def test_the_oldest_environment_has_the_oldest_numpy(oldest):
    versions = f"Python {oldest.version}.", f"NumPy {OLDEST['numpy']}.0,"
    report = oldest.run("-m", "tack", "info")
    assert all(version in report for version in versions), report


def test_the_core_tests_pass(environment):
    environment.install("pytest", "pytest-xdist")
    for path in ("pyproject.toml", "docs", "tests"):  # But not src.
        environment.copy(path)
    report = environment.run("-m", "pytest", "-q", *(f"tests/{path}" for path in CORE_TESTS))
    print(f"Python {environment.version}: {report.splitlines()[-1]}")
