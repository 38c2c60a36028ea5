"""The generated MSL: what clang can check, and the workarounds for Apple's compiler."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.devices.metal_stand_in.compiler import CompileError, check_address_spaces

import tack
from tack.codegen.c.metal import METAL

PRIMES = tack.constant([2, 3, 5, 7, 11, 13, 17, 19])


def source_of(kernel, *arguments):
    return tack.inspect(kernel, *arguments, mode="source").removeprefix(METAL.prelude)


@tack.kernel
def lookup_total(x) -> tack.i32:
    total = tack.i32(0)
    for i in range(len(x)):
        total += PRIMES[x[i]]
        tack.atomic_add(x, i, 1)
    return total


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("threadgroup int*", "device int*"),
        ("threadgroup int*", "int*"),
        ("(device atomic_int*)", "(threadgroup atomic_int*)"),
        ("constant int v", "const int v"),
        ("thread_position_in_threadgroup", "thread_position_in_workgroup"),
        (" long v", " long long v"),
        ("uint tack_thread,", "double tack_thread,"),
        ("* 256 +", "* 256.0 +"),
        ("threadgroup_barrier(", "goto end; end:; threadgroup_barrier("),
    ],
)
def test_the_check_refuses_what_metal_would(gpu, right, wrong):
    source = source_of(lookup_total, tack.empty(4, tack.i32))
    assert right in source
    with pytest.raises(CompileError):
        check_address_spaces(METAL.prelude + source.replace(right, wrong))


def test_the_source_that_those_spoil_is_accepted_and_right(gpu):
    x = tack.array([0, 7, 3], tack.i32)
    assert lookup_total(x) == 2 + 19 + 7
    assert x.numpy().tolist() == [1, 8, 4]


@tack.kernel
def tally(x, total, counter):
    for _ in range(1):
        for k in range(len(x)):
            total[0] += x[k]
            counter[0] += 1


@tack.kernel
def count_down(x, hits):
    for i in range(len(x)):
        left = x[i]
        while left > 0:
            tack.atomic_add(hits, 0, 1)
            left -= 1


@tack.kernel
def running_sum(x, out):
    for i in range(len(x)):
        total = 0
        for k in range(i):
            total += x[k]
        out[i] = total


def hidden_operations(source):
    """Those that are computed by calling a function that is never inlined, in order."""
    hidden = dict(re.findall(r"noinline\)\) u?long (\w+_opaque_(\w+))\(", source))
    return [hidden[name] for name in re.findall(r"= (\w+)\(", source) if name in hidden]


def is_out_of_line(source):
    return bool(re.search(r"noinline\)\) void tack_0_\w+_body", source))


def test_a_loop_that_stores_is_kept_out_of_the_kernel_function(gpu):
    x, total, counter = (tack.array(each, tack.i32) for each in ([4, 5, 6], [100], [0]))
    assert is_out_of_line(source_of(tally, x, total, counter))
    assert is_out_of_line(source_of(count_down, x, counter))
    assert is_out_of_line(source_of(lookup_total, x))
    assert not is_out_of_line(source_of(running_sum, x, x))
    tally(x, total, counter)
    assert (total[0], counter[0]) == (115, 3)


@tack.kernel
def triangles(out, n):
    for i in range(len(out)):
        up, down = tack.i64(i), tack.u64(0)
        for k in range(n):
            if k != i:
                up += tack.i64(k) << 31
            down -= tack.u64(k + i)
        out[i] = up ^ tack.i64(down)


def test_a_wide_sum_in_a_loop_of_unknown_length_is_hidden_from_the_compiler(gpu):
    out = tack.empty(3, tack.i64)
    source = source_of(triangles, out, 10)
    # The index arithmetic `k + i` is no accumulator, and stays inline.
    assert hidden_operations(source) == ["add", "sub"]
    triangles(out, 10)
    assert out.numpy().tolist() == [(i + (45 - i << 31)) ^ -(45 + 10 * i) for i in range(3)]


def test_a_wide_reduction_is_hidden_too_and_a_narrow_sum_is_not(gpu):
    x = tack.array(np.arange(700) << 33)
    assert x.sum() == 699 * 350 << 33
    assert "add" in hidden_operations(gpu.sources[-1])
    assert "opaque" not in source_of(running_sum, *[tack.empty(1, tack.i32)] * 2)


@tack.kernel
def primes_in_a_loop(x, out):
    for i in range(len(x)):
        for k in range(x[i]):
            out[i] += PRIMES[k]


def test_a_constant_array_is_one_table_and_no_chain_of_selects(gpu):
    x, out = tack.array([8, 0, 3], tack.i32), tack.zeros(3, tack.i32)
    source = source_of(primes_in_a_loop, x, out)
    assert re.search(r"constant int \w+\[\] = \{2, 3, 5, 7, 11, 13, 17, 19\b", source)
    assert not re.search(r"\? 1[1379] :", source)
    primes_in_a_loop(x, out)
    assert out.numpy().tolist() == [77, 0, 10]


@tack.kernel
def rounded_twice(a, b, out):
    for i in range(len(a)):
        product = a[i] * a[i]
        out[i] = product + b[i]


def test_a_named_product_is_not_fused(gpu):
    a = np.random.default_rng(0).uniform(1, 2, 64).astype(np.float32)
    out = tack.empty(64)
    rounded_twice(tack.array(a), tack.array(-(a * a)), out)
    assert_array_equal(out.numpy(), 0)


@tack.kernel(fast_math=True)
def fast_wave(x):
    for i in range(len(x)):
        x[i] = tack.exp(x[i]) % 1.5 + tack.tanh(x[i])


def test_a_fast_kernel_names_the_fast_functions_that_are_safe(gpu):
    values = np.float32([-1, 0.25, 2])
    x = tack.array(values)
    assert re.findall(r"fast::(\w+)", source_of(fast_wave, x)).count("exp") >= 1
    assert "fast::tanh" not in source_of(fast_wave, x)
    fast_wave(x)
    np.testing.assert_allclose(x.numpy(), np.exp(values) % 1.5 + np.tanh(values), rtol=1e-5)


def test_users_names_cannot_clash_with_metals(gpu, load):
    module = load("""
        @tack.kernel
        def kernel(device, half, thread, arguments):
            for constant in range(len(device)):
                threadgroup, sampler = half * constant, thread + arguments
                print("goto", sampler, threadgroup)
                device[constant] = threadgroup + sampler
    """)
    out = tack.empty(3)
    module.kernel(out, 0.5, 1, 2**40)
    assert_array_equal(out.numpy(), np.float32(2**40))


def test_a_long_chain_stays_within_clangs_nesting(gpu, load):
    branches = "el".join(
        f"if x[i] == {k}:\n            x[i] = {k * k}\n        " for k in range(300)
    )
    module = load(f"@tack.kernel\ndef square(x):\n    for i in range(len(x)):\n        {branches}")
    x = tack.array([0, 7, 199, 200, 201, 299, 300], tack.i32)
    module.square(x)
    assert x.numpy().tolist() == [0, 49, 199**2, 200**2, 201**2, 299**2, 300]
