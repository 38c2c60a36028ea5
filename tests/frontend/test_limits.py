"""Large kernels compile, with work that grows linearly; absurd ones get a clear refusal."""

import numpy as np
import pytest
from support.language import USE, check, check_refusal, in_loop, standard_arguments

import tack
from tack.frontend import limits
from tack.frontend.evaluator.variables import Inference
from tack.runtime.dispatch import backend_of

X = np.arange(-2, 7, dtype=np.int32) * 167


def chain_of_calls(depth, body):
    functions = [
        f"@tack.func\ndef f{k}(x):\n    {body.format(f'f{k - 1}')}\n" for k in range(depth)
    ]
    return "".join(["@tack.func\ndef f0(x):\n    return x\n", *functions[1:]])


def test_calls_inline_to_the_limit_of_depth(engine, load):
    depth = limits.INLINING_DEPTH
    outside = chain_of_calls(depth, "return {}(x + 2) - 1")
    check(load, {f"f{depth - 1}(x)": X + depth - 1}, "i32", outside=outside, x=X)


def test_a_hundred_calls_deep_with_a_branch_and_a_growing_type_in_each(engine, load):
    body = "s = 0\n    if x < 0:\n        return s\n    s += {}(x - 9)\n    return s + 1"
    expected = np.where(X >= 9 * 98, X - 9 * 99 + 99, np.maximum(X // 9 + 1, 0))
    outside = chain_of_calls(100, body)
    check(load, {"f99(x)": expected}, "f64", outside=outside, x=X.astype(np.float64))


def test_a_sum_of_a_thousand_terms(engine, load):
    terms = " + ".join(f"(x ^ {k})" for k in range(1000))
    check(load, {terms: sum(X ^ k for k in range(1000))}, "i32", x=X)


def test_a_chain_of_a_thousand_branches(engine, load):
    branches = "el".join(f"if x[i] == {k}:\n            y = {k * k}\n        " for k in range(1000))
    # The result makes the decorator analyze the chain, at Python's usual recursion limit.
    module = load(
        "@tack.kernel\ndef kernel(x) -> int:\n    for i in range(len(x)):\n"
        f"        {branches}else:\n            y = -1\n        x[i] = y\n    return x[0]\n"
    )
    x = tack.array(X)
    assert module.kernel(x=x) == -1
    assert x.numpy().tolist() == np.where((X >= 0) & (X < 1000), X * X, -1).tolist()


def test_a_long_chain_of_guarded_conditions(engine, load):
    test = " or ".join(f"x_array[i] == {k}" for k in range(0, 900, 3))
    check(load, {test: (X >= 0) & (X < 900) & (X % 3 == 0)}, "i32", x=X)


def test_a_large_table(engine, load):
    outside = "TABLE = tack.constant([k * 7 % 1001 for k in range(4096)])"
    check(load, {"TABLE[x & 4095]": (X & 4095) * 7 % 1001}, "i32", outside=outside, x=X)


def backward_chain(count):
    starts = "".join(f"x{k} = 0\n" for k in range(count + 1))
    links = "".join(f"    x{k} = x{k + 1} + 1\n" for k in range(count))
    return f"{starts}for k in range(n):\n{links}    x{count} = a[i]\na[i] = x0"


def test_the_number_of_walks_does_not_grow_with_a_chain(device, load, monkeypatch):
    walks, begin_walk = [], Inference.begin_walk
    monkeypatch.setattr(Inference, "begin_walk", lambda self: walks.append(begin_walk(self)))
    counts = []
    for length in (10, 200):
        kernel = load(in_loop(backward_chain(length))).kernel
        assert "f32" in tack.inspect(kernel, *standard_arguments(), mode="ir")
        counts.append(len(walks))
        walks.clear()
    assert 0 < counts[1] <= counts[0]


def test_calls_that_nest_too_deep(device, load):
    depth = limits.INLINING_DEPTH + 1
    outside = chain_of_calls(depth, "return {}(x)").replace("return f0(", "return «f0(")
    problem = f"calls nest deeper than the limit of {limits.INLINING_DEPTH}"
    check_refusal(load, in_loop(f"a[i] = f{depth - 1}(i)", outside), USE, problem)


def test_exponential_inlining_is_cut_short(device, load):
    outside = chain_of_calls(60, "return {0}({0}(x))")
    with pytest.raises(USE, match=r"\.py:\d+: the kernel inlines more than the limit of 25,000"):
        load(in_loop("a[i] = f59(i)", outside)).kernel(*standard_arguments())


def test_too_many_operations(device, load, monkeypatch):
    monkeypatch.setattr(limits, "OPERATIONS", 2500)
    body = "v = TABLE + i\nw = v * v\n«u = w * v"
    source = in_loop(body, "TABLE = tack.constant(list(range(1000)))")
    check_refusal(load, source, USE, "the kernel grows past the limit of 2,500 operations")


@pytest.mark.scalar_fallback
@pytest.mark.xdist_group("gpu_memory")
def test_a_local_array_at_the_limit(engine, load):
    size = backend_of(None).max_local_array_bytes // 4
    body = f"""
        t = tack.local_array(tack.i32, {size})
        t[{size - 1} - i], t[i] = x, i
    """
    check(load, {f"t[{size - 1} - i] + t[i]": X + np.arange(len(X))}, "i32", body=body, x=X)


def test_local_arrays_past_the_limit(device, load):
    source = in_loop("t = «tack.local_array(tack.f32, 4 * 1024 * 1024)")
    check_refusal(load, source, USE, "take 16,777,216 bytes, over the limit of 262,144")
    source = in_loop("t = tack.local_array(tack.f64, 32768)\nu = «tack.local_array(tack.u8, 1)")
    check_refusal(load, source, USE, "with 'u', the kernel's local arrays take 262,145 bytes")


def test_a_device_may_have_a_lower_limit(device, monkeypatch):
    @tack.kernel
    def scratch(out):
        for i in range(len(out)):
            t = tack.local_array(tack.i32, 100)
            t[i] = i
            out[i] = t[i]

    monkeypatch.setattr(backend_of(None), "max_local_array_bytes", 399)
    with pytest.raises(USE, match=r"take 400 bytes, over the \w+ limit of 399"):
        scratch(tack.zeros(4))
