"""The corpus must hold what the suite lowers, and must name the kernel that a compiler refuses."""

import os
import signal
from dataclasses import replace
from functools import partial

import pytest

import tack
from corpus import __main__ as command_line
from corpus.batches import compile_all
from corpus.compilers import msl
from corpus.entries import read_entries, with_few_variants
from corpus.recording import recorded
from corpus.target import Target
from tack.backends.cpu.backend import CpuBackend
from tack.backends.interpreter import InterpreterBackend
from tack.codegen.c.cuda import CUDA
from tack.codegen.c.emitter import emit_source
from tack.lang import array_kernels
from tack.runtime.calls import planner

KERNEL = "@tack.kernel\ndef {0}(a):\n    for i in range(len(a)):\n        a[i] = {1}\n"


@pytest.fixture
def lower(tmp_path, monkeypatch, load):
    """Lowers kernels that store some numbers, and gives the corpus so far."""
    folder = tmp_path / "corpus"
    monkeypatch.setattr(planner, "make_plan", recorded(planner.make_plan, folder))

    def lower(dtype=tack.i32, source=KERNEL, backend=InterpreterBackend, **numbers):
        with tack.Device(backend()):
            for name, number in numbers.items():
                kernel = getattr(load(source.format(name, number)), name)
                tack.inspect(kernel, tack.empty(3, dtype))
        return list(read_entries(folder))

    return lower


def test_only_tacks_own_kernels_are_thinned_out(lower):
    for dtype in (tack.i32, tack.u8, tack.f32):
        with tack.Device(InterpreterBackend()):
            tack.inspect(array_kernels.fill, tack.empty(3, dtype), tack.empty(1, dtype), 3)
        entries = lower(dtype, mine=1)
    names = sorted(entry.program.name for entry in with_few_variants(entries, 2))
    assert names == ["fill", "fill", "mine", "mine", "mine"]


def refuse(text, source, *, fast_math):
    if text in source:
        raise RuntimeError(f"found {text}")


def crash(text, source, *, fast_math):
    if text in source:
        os.kill(os.getpid(), signal.SIGKILL)


def outcome(entries, compile, **changes):
    target = Target(
        name="picky",
        declares=InterpreterBackend,
        has_textures=False,
        emit=partial(emit_source, dialect=CUDA, is_disjoint=True),
        prelude=CUDA.prelude,
        compile=compile,
    )
    return compile_all(entries, [replace(target, **changes)], jobs=1)["picky"]


def test_a_program_is_recorded_once_with_its_test(lower, request):
    lower(first=1)
    (entry,) = lower(first=1)
    assert str(entry) == f"kernel 'first' of {request.node.nodeid}"


def test_a_reduction_on_the_cpu_is_recorded_as_a_gpu_would_run_it(lower):
    source = (
        "@tack.kernel\ndef {0}(a) -> tack.i32:\n    total = 0\n"
        "    for i in range(len(a)):\n        total += a[i] * {1}\n    return total\n"
    )
    lower(source=source, backend=CpuBackend, total=2)
    assert len(lower(source=source, total=2)) == 1


def test_kernels_that_differ_in_names_alone_are_compiled_once(lower):
    result = outcome(lower(one=111, same=111, other=222), partial(refuse, "333"))
    assert (result.counts, result.refusals) == ({"distinct": 2, "repeated": 1}, [])


@pytest.mark.parametrize("fail, problem", [(refuse, "found 333"), (crash, "crashed")])
def test_the_kernel_that_spoils_a_batch_is_named(lower, fail, problem):
    (refusal,) = outcome(lower(one=111, two=222, bad=333), partial(fail, "333")).refusals
    assert refusal.origin.startswith("kernel 'bad' of ") and problem in refusal.problem
    assert "tack_0_bad(" in refusal.source


def test_what_a_back_end_does_not_declare_is_left_out(lower):
    class Single(InterpreterBackend):
        supported_dtypes = InterpreterBackend.supported_dtypes - {tack.f64}

    lower(tack.f64, wide=1.5)
    result = outcome(lower(narrow=1), partial(refuse, "_wide"), declares=Single)
    assert (result.counts, result.refusals) == ({"distinct": 1, "unsupported": 1}, [])


def test_a_compiler_that_was_given_no_kernel_has_not_passed(lower, tmp_path, monkeypatch, capsys):
    msl.targets()  # Skips without clang.
    lower(one=1)
    options = ["--compiler", "msl", "-k", "no such test", "--jobs", "1"]
    monkeypatch.setattr("sys.argv", ["corpus", str(tmp_path / "corpus"), *options])
    assert command_line.main()
    assert "0 passed" in capsys.readouterr().out
