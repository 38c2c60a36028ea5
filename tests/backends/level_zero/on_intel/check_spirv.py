"""What ocloc makes of Tack's source. Khronos' disassembler reads the SPIR-V."""

import re
import subprocess

import pytest
from support.devices.level_zero import add, negate_and_widen, pick_in_a_loop, round_both_ways
from support.toolchains import require_file

import tack
from tack.backends.level_zero import ocloc


def assembly(kernel, *arguments):
    spirv = ocloc.compile_source(tack.inspect(kernel, *arguments), has_f64=True)
    disassembler = require_file("pocl/bin/spirv-dis")
    return subprocess.check_output([disassembler, "-"], input=spirv).decode()


def zeros(shape, dtype):
    return tack.zeros(shape, dtype, device="level_zero")


def test_a_product_that_tack_did_not_fuse_may_not_be_fused():
    @tack.kernel
    def rounded_twice(x):
        for i in range(len(x)):
            product = x[i] * x[0]
            x[i] = product + x[1]

    text = assembly(rounded_twice, zeros(3, tack.f32))
    assert "ContractionOff" in text and "OpFMul" in text and "OpFAdd" in text
    assert "FPFastMathMode" not in text


def test_the_index_does_not_come_from_the_global_id():
    text = assembly(add, *[zeros(3, tack.i32)] * 2, 1)
    assert "BuiltIn WorkgroupId" in text and "GlobalInvocationId" not in text


@pytest.mark.parametrize("scalar", [tack.i8, tack.i16, tack.i32], ids=repr)
def test_narrow_negation_stays_in_a_function_that_may_not_be_inlined(scalar):
    text = assembly(negate_and_widen, zeros((2, 4), tack.i64), zeros(4, scalar))
    assert re.search(rf"%tack_neg_{scalar.name} = OpFunction \S+ \S*DontInline", text)
    assert re.search(rf"OpFunctionCall \S+ %tack_neg_{scalar.name} ", text)
    assert " s_abs " not in text


def test_f64_floor_and_ceil_take_their_operands_sign():
    text = assembly(round_both_ways, zeros((2, 4), tack.f64), zeros(4, tack.f64))
    roundings = re.findall(r"(%\w+) = OpExtInst %double \S+ (?:floor|ceil) (%\w+)", text)
    assert len(roundings) == 2
    assert all(f"copysign {result} {operand}" in text for result, operand in roundings)


def test_a_component_is_picked_by_tests_of_32_bits():
    # Without the checks, whose report has comparisons of its own.
    kernel = tack.kernel(check_bounds=False)(pick_in_a_loop.__wrapped__)
    text = assembly(kernel, zeros((1, 4), tack.i32), zeros(1, tack.vec(4, tack.i32)), 2**40)
    types = re.findall(r"OpIEqual %bool \S+ %(\w+)_[12]$", text, re.MULTILINE)
    assert len(types) >= 2 and set(types) == {"uint"}  # A team's code has the pick many times.


def test_a_refusal_has_the_compilers_log():
    with pytest.raises(RuntimeError, match=r"(?s)ocloc refused.*undeclared identifier 'unknown'"):
        ocloc.compile_source("kernel void k(global int* x) { *x = unknown; }", has_f64=False)
