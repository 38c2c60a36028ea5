"""Which accesses CUDA's code joins or repeats. `test_gpu_threads` checks the results."""

import math
import re

import numpy as np
import pytest
from support.devices.cuda import ptx_device
from support.ir_writing import array, emit_block, emit_if, int32, param

import tack
from tack.ir import nodes as ir
from tack.ir.analysis.affine import Affine
from tack.ir.arithmetic import convert
from tack.ir.builder import Builder
from tack.ir.interpreter import evaluate_pure
from tack.ir.passes.gpu.threads.joining import find_records
from tack.ir.passes.gpu.threads.reloads import find_reloads
from tack.ir.types import boolean, i32, i64

A, B = array(i32, 0), array(i32, 1)
ROW, OTHER = param(i32, 0), param(i32, 1)


def test_a_sum_has_the_low_bits_of_its_value():
    random = np.random.default_rng(0)
    for _ in range(200):
        builder, values = Builder(), [ROW, OTHER, *map(int32, (1, 3, -7, 2**31 - 1))]
        for op in random.choice(["add", "sub", "mul", "xor"], 12):
            type = (i32, i64)[random.integers(2)]
            picked = (values[k] for k in random.integers(len(values), size=2))
            values.append(builder.op(str(op), *(builder.cast(each, type) for each in picked)))
        body, scalars = builder.scope.body, random.integers(-(2**31), 2**31, 2).tolist()
        found = Affine(body, 32).of(values[-1])
        [actual] = evaluate_pure(body, [values[-1]], scalars)
        terms = [math.prod(evaluate_pure(body, atoms, scalars)) * c for atoms, c in found.terms]
        total = found.offset + sum(terms)
        assert convert(total, i32) == convert(actual, i32)


def joined(script, stride=4):
    """The lengths of the records in accesses such as "L0 S1": a load, then a store one further."""
    builder = Builder()

    def write(label):
        first = builder.with_number("mul", ROW, stride)
        for kind, *offset in script.split():
            index = builder.with_number("add", first, int(*offset))
            match kind:
                case "L":
                    builder.load(A, index)
                case "S":
                    builder.store(A, index, OTHER)
                case "A":
                    builder.emit(ir.Atomic("add", A, index, OTHER, builder.span))
                case "?":  # To an element that may be any of the others.
                    builder.store(A, OTHER, OTHER)
                case "B":
                    builder.store(B, index, OTHER)
                case "X":
                    emit_if(builder, param(boolean, 2), lambda: builder.exit(label))

    emit_block(builder, write)
    body = (ir.Parallel((), (), builder.scope.body, builder.span),)
    atomics = {node for node in ir.walk(body) if isinstance(node, ir.Atomic)}
    records = find_records(body, Affine(body, 32), atomics, {})
    return sorted(len(record.fields) for node, record in records.items() if node is record.anchor)


@pytest.mark.parametrize(
    ("script", "lengths"),
    [
        ("L0 L1 L2 L3", [4]),
        ("L3 L1 L1 L0 B0 L2", [4]),
        ("L1 L2 L3 L4", [2]),
        ("L0 L1 L2 L3 S0 S1 S2 S3 A0 A1 A2 A3", [4, 4, 4]),
        ("L0 L1 S2 L2 L3", [2, 2]),
        ("L0 ? L1", []),
        ("L0 X L1", []),
        ("S0 L0 S1", []),
        ("S0 ? S1", []),
        ("S0 X S1", []),
        ("S0 A1", []),
        ("S0 S1 S1 S2 S3", [2, 2]),
    ],
)
def test_only_aligned_accesses_with_nothing_in_between_are_joined(script, lengths):
    assert joined(script) == lengths


def test_a_record_is_no_wider_than_its_stride_aligns():
    assert [joined("L0 L1 L2 L3", stride) for stride in (3, 6, 8)] == [[], [2, 2], [4]]


@pytest.mark.parametrize(("length", "is_written", "again"), [(19, 0, 38), (9, 0, 0), (19, 1, 0)])
def test_only_long_tables_that_stay_the_same_are_read_again(length, is_written, again):
    builder = Builder()
    for k in range(3 * length):
        builder.load(A, int32(k % length))
    builder.store(A if is_written else B, ROW, ROW)
    assert len(find_reloads(builder.scope.body)) == again


def test_nvrtc_makes_wide_instructions_of_records_unless_arguments_overlap():
    @tack.kernel
    def spread(x, doubled, sums):
        for i in range(len(x)):
            doubled[i] = 2 * x[i]
            tack.atomic_add(sums, i // 3, x[i])

    def wide(*arguments):
        return set(
            re.findall(r"\b(ld|st|atom|red)\.global\S*\.v4", tack.inspect(spread, *arguments))
        )

    with ptx_device():
        x, y, z = (tack.zeros(9, tack.vec4()) for _ in range(3))
        assert wide(x, y, z) in ({"ld", "st", "atom"}, {"ld", "st", "red"})
        assert wide(x, x, z) == set()
