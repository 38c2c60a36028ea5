"""The tests that `make test` runs: a few for each layer of `src/tack`, which need no toolchain.

An entry is a folder or a file below `tests`. After `::` may come a shell pattern for the names of
that file's tests, with their parameters. Together they must take under 3 minutes on 2 cores.
"""

from fnmatch import fnmatchcase
from pathlib import Path

TESTS = Path(__file__).parents[1]

BY_LAYER = {
    "surface": ["test_public_surface.py"],
    "pickles": ["stored/test_pickles.py", "stored/test_format_1.py::*array*"],
    "ir": [
        "ir/test_arithmetic.py",
        "ir/test_divergence.py",
        "ir/test_passes.py",
        "ir/test_ranges.py",
        "ir/test_verifier.py",
    ],
    "frontend": [
        "frontend/test_constants.py",
        "frontend/test_control_flow.py",
        "frontend/test_errors.py",
        "frontend/test_functions.py",
        "frontend/test_kernels.py",
        "frontend/test_memory.py",
        "frontend/test_sources.py",
        "frontend/test_vectors.py",
        "frontend/test_arithmetic.py::*simd*",
        "frontend/test_types.py::*simd*",
        "frontend/library/test_exact_cases.py::*simd*",
        "frontend/objects",
    ],
    "codegen": [
        "codegen/test_simd.py",
        "codegen/test_gpu_accesses.py",
        "codegen/test_gpu_atomics.py",
        "codegen/test_gpu_threads.py::*interleaved*",
        "fuzz/test_campaign.py::*the_same_bits_everywhere?0?",
        "fuzz/test_campaign.py::*when_the_oracle_says?0?",
        "fuzz/test_campaign.py::test_a_fault_in_a_proof_is_caught*",
        "codegen/test_pieces.py",
    ],
    "runtime": [
        "runtime/test_calling.py",
        "runtime/test_inspect.py",
        "runtime/test_native_path.py",
        "interop/test_dlpack_import.py",
    ],
    "backends": [
        "runtime/test_devices.py",
        "backends/cpu",
        "frontend/features/test_workgroups.py",
        "backends/level_zero/test_start.py",
    ],
    "lang": [
        "lang/test_access.py",
        "lang/test_copies.py",
        "lang/test_creation.py",
        "lang/test_elements.py",
        "lang/test_soa.py",
        "frontend/features/test_print.py",
        "lang/test_textures.py",
    ],
    "linalg": ["linalg/test_quaternions.py", "linalg/test_spectral.py::*svd_gives*float32*"],
    "math": ["test_math.py::*simd*"],
    "random": ["test_random.py"],
    "arrays": [
        "arrays/test_implicit_arrays.py::*simd*",
        "arrays/test_implicit_arrays_host.py",
    ],
    "algorithms": [
        "algorithms/test_edges.py",
        "algorithms/test_refusals.py",
        "algorithms/test_scans.py::*simd*",
        "algorithms/test_segments.py::*simd*",
        "algorithms/test_sorting.py::*simd*",
        "algorithms/test_statistics.py::*simd*",
    ],
    "numerics": ["numerics"],
    "cache": ["cache/test_upkeep.py", "cache/test_entries.py::test_no_edit_gives_stale_code*"],
    "communication": [
        "communication/test_arguments.py",
        "communication/test_collectives.py::test_in_one_process*",
    ],
    "dataset": [
        "dataset/test_model.py",
        "dataset/filters/selection/test_selection.py",
        "dataset/filters/cutting/test_contour.py::test_noise*",
        "dataset/filters/cutting/test_clip.py::test_the_wavelet*",
        "dataset/pieces/test_pieces.py::test_merging_undoes_a_split*",
        "dataset/filters/surfaces/test_surface.py::test_the_wavelet*",
    ],
    "expr": ["dataset/expressions::test_what_goes_beyond_vtk"],
    "interop": ["dataset/files/test_files.py"],
    "conformance": [
        "conformance/test_command_line.py::test_the_device_under_test_passes_the_check"
    ],
    "__main__": ["conformance/test_command_line.py::test_info*"],
}
ACROSS_LAYERS = ["defaults", "examples/test_cavity.py", "test_suites.py"]
ENTRIES = [*ACROSS_LAYERS, *(entry for entries in BY_LAYER.values() for entry in entries)]


def parts_of(entry):
    path, _, pattern = entry.partition("::")
    return TESTS / path, pattern or "*"


_SELECTED = list(map(parts_of, ENTRIES))


def has_quick_tests(path):
    """For a file or a folder."""
    return any(path.is_relative_to(each) or each.is_relative_to(path) for each, _ in _SELECTED)


def is_quick(path, name):
    return any(
        fnmatchcase(name, pattern) and path.is_relative_to(each) for each, pattern in _SELECTED
    )
