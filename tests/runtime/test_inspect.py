import llvmlite.binding as llvm
import numpy as np
import pytest
from support.arrays import ELSEWHERE

import tack

MODES = ("ir", "source", "optimized")


@tack.kernel
def scale(out, x, factor=2.0):
    for i in range(len(out)):
        out[i] = x[i] * factor


@tack.device_class
class Counter:
    def __init__(self):
        self.counts = tack.zeros(4, tack.i32)

    @tack.kernel
    def bump(self, by):
        for i in range(len(self.counts)):
            self.counts[i] += by


def test_inspecting_runs_nothing(engine):
    out, x = tack.zeros(4), tack.ones(4)
    assert tack.inspect(scale, out, x) == tack.inspect(scale, out, x, mode="source")
    assert tack.inspect(scale, out, x) != tack.inspect(scale, out, x, mode="ir")
    assert out.sum() == 0


def test_the_ir_shows_the_loop_and_the_types_of_this_call(device):
    for scalar, other in [(tack.f32, "f64"), (tack.f64, "f32")]:
        text = tack.inspect(scale, tack.zeros(4, scalar), x=tack.ones(4, scalar), mode="ir")
        for part in ("kernel scale:", "parallel for", f"{scalar.name} = load x[", "store out["):
            assert part in text
        assert other not in text


def test_the_cpu_shows_valid_llvm_before_and_after_optimization():
    arguments = np.zeros(4, np.float32), np.ones(4, np.float32)
    source, optimized = (tack.inspect(scale, *arguments, mode=mode) for mode in MODES[1:])
    assert source != optimized
    for text in (source, optimized):
        llvm.parse_assembly(text).verify()
        assert "fmul" in text and "SIMD" in text.splitlines()[0]


def test_only_the_cpu_shows_optimized_code(engine):
    arguments = tack.zeros(4), tack.ones(4)
    if tack.get_default_device().type == "cpu":
        assert "define" in tack.inspect(scale, *arguments, mode="optimized")
    else:
        with pytest.raises(ValueError, match='mode="optimized" is for the CPU'):
            tack.inspect(scale, *arguments, mode="optimized")


def test_a_bound_kernel_method(device):
    counter = Counter()
    assert "kernel bump:" in tack.inspect(counter.bump, 1, mode="ir")
    assert tack.inspect(counter.bump, 1) == tack.inspect(Counter.bump, counter, 1)
    assert counter.counts.sum() == 0


@pytest.mark.parametrize("mode", MODES)
def test_inspect_makes_a_calls_checks_except_read_only_and_size(mode):
    x = np.ones(4, np.float32)
    with pytest.raises(TypeError, match="missing a required argument: 'x'"):
        tack.inspect(scale, x, mode=mode)
    with pytest.raises(TypeError, match="'x' cannot be of type set"):
        tack.inspect(scale, x, {1.0}, mode=mode)
    too_long = tack.empty(1001, device=ELSEWHERE)
    with pytest.raises(ValueError, match="different devices"):
        tack.inspect(scale, too_long, x, mode=mode)
    x.flags.writeable = False
    assert "scale" in tack.inspect(scale, x, x, mode=mode)
    assert "scale" in tack.inspect(scale, too_long, too_long, mode=mode)


def test_inspect_takes_a_kernel_and_a_known_mode():
    @tack.func
    def helper(x):
        return x

    for not_a_kernel in (helper, len, "scale", ELSEWHERE.synchronize):
        with pytest.raises(TypeError, match=r"takes a @tack\.kernel"):
            tack.inspect(not_a_kernel)
    with pytest.raises(ValueError, match="'ir', 'source' or 'optimized', not 'asm'"):
        tack.inspect(scale, np.ones(1), np.ones(1), mode="asm")
