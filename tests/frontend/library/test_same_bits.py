"""Every engine gives the bits of the CPU device, however the function comes to run."""

import numpy as np
import pytest
from support.elementary import (
    BINARY,
    DIVISIONS,
    DTYPES,
    SPECIAL,
    UNARY,
    any_bits,
    apply,
    assert_same_bits,
    floats,
    special_values,
    thinned,
)
from support.engines import LENGTHS

import tack
from tack.frontend import intrinsics
from tack.frontend.declaring import intrinsics_in
from tack.frontend.library import float_division, power
from tack.frontend.library.catalog import routine_of
from tack.frontend.lowering import compile_routine
from tack.ir import nodes as ir

pytestmark = pytest.mark.denormals

NAMES = UNARY + BINARY + DIVISIONS
RECORDS = intrinsics_in(vars(intrinsics))
ROUTINES = {name: routine_of(record) for name, record in RECORDS.items() if record.routine}
ROUTINES |= {"pow": power.pow, "floordiv": float_division.floordiv, "mod": float_division.mod}


def shuffled(dtype, seed):
    """Rare and ordinary arguments, side by side in every vector."""
    random = np.random.default_rng(seed)
    ordinary = floats(dtype, random.normal(size=8000), random.normal(0, 200, 4000))
    rare = [any_bits(dtype, 8000, seed), np.tile(special_values(dtype), 40)]
    return random.permutation(np.concatenate([ordinary, *rare]))


def on_the_cpu(name, *arguments):
    with tack.device("cpu"):
        return apply(name, *arguments)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", NAMES)
def test_engines_agree(engine, name, dtype):
    arguments = thinned(engine, *[shuffled(dtype, k) for k in range(1 if name in UNARY else 2)])
    expected = on_the_cpu(name, *arguments)
    assert_same_bits(apply(name, *arguments), expected, *arguments)
    if engine != "interpreter":
        for length in LENGTHS:
            first = [argument[:length] for argument in arguments]
            assert_same_bits(apply(name, *first), expected[:length], *first)


@tack.kernel
def under_masks(x, out):
    for i in range(len(x)):
        if i % 3 == 0:
            out[i] = tack.sin(x[i])
        elif i % 3 == 1:
            out[i] = tack.log(x[i])
        else:
            out[i] = tack.cos(x[0])


@pytest.mark.parametrize("dtype", DTYPES)
def test_divergent_and_uniform_calls_agree(engine, dtype):
    x = np.concatenate([floats(dtype, 1e30), shuffled(dtype, 2)[:200]])
    out = tack.zeros_like(tack.array(x))
    under_masks(tack.array(x), out)
    choices = [on_the_cpu("sin", x), on_the_cpu("log", x), on_the_cpu("cos", x)[0]]
    assert_same_bits(out.numpy(), np.choose(np.arange(len(x)) % 3, choices), x)


@pytest.mark.parametrize("dtype", DTYPES)
def test_folded_constants_agree(engine, load, dtype):
    cast = "tack.f32" if dtype is np.float32 else "tack.f64"
    cases = [(name, value) for name in UNARY for value in (0.7, 1e22)]
    lines = "".join(f"        out[{k}] = {n}({cast}({v}))\n" for k, (n, v) in enumerate(cases))
    module = load(f"@tack.kernel\ndef folded(out):\n    for _ in range(1):\n{lines}")
    out = tack.array(np.zeros(len(cases), dtype))
    module.folded(out)
    assert_same_bits(out.numpy(), [on_the_cpu(n, floats(dtype, v))[0] for n, v in cases])


def test_every_routine_is_tested_and_has_the_name_that_fast_math_looks_up():
    assert set(ROUTINES) == {*NAMES, *SPECIAL}
    assert [ROUTINES[name].__name__ for name in NAMES] == list(NAMES)


@pytest.mark.parametrize("name", NAMES + SPECIAL)
def test_single_precision_needs_no_doubles(name):
    arity = ROUTINES[name].__wrapped__.__code__.co_argcount
    routine = compile_routine(ROUTINES[name], (tack.f32,) * arity)
    bodies = [each.body for each in (routine, *ir.routines_of(routine.body))]
    types = {v.type for body in bodies for node in ir.walk(body) for v in ir.operands_of(node)}
    assert tack.f32 in types
    assert tack.f64 not in types
