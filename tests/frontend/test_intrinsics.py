"""Each intrinsic's record is complete, and is all that makes it a name of `tack`."""

import builtins
import inspect
import math

import pytest
from support.processes import finish, start

import tack
from tack.frontend import intrinsics, primitives
from tack.frontend.declaring import Intrinsic, intrinsics_in
from tack.frontend.evaluator.builtins import _RECORDS, _RULES
from tack.frontend.library.catalog import routine_of
from tack.frontend.lowering import compile_routine
from tack.frontend.source.definition import routine
from tack.ir.diagnostics import InternalError
from tack.ir.operations import OPERATIONS, evaluate

PUBLIC = intrinsics_in(vars(intrinsics))


def test_each_has_exactly_one_way_to_compile():
    by_their_syntax = ("range", "ndindex", "enumerate", "zip", "reversed", "sum", "print")
    for name, record in _RECORDS.items():
        ways = [record.operation, record.routine, _RULES.get(name)]
        assert sum(map(bool, ways)) == (name not in by_their_syntax), name
        if record.operation:
            assert OPERATIONS[record.operation].signature.arity == record.arity, name
    assert _RULES.keys() <= _RECORDS.keys()


def test_each_routine_exists_and_each_meaning_gives_a_number():
    for name, record in PUBLIC.items():
        if record.routine:
            assert len(routine_of(record)._definition.signature.parameters) == (
                record.arity or 2
            ), name
        if record.operation:
            for x in (0.0, -1.5, math.inf, math.nan):
                result = evaluate(record.operation, tack.f64, tack.f64, [x] * record.arity)
                assert isinstance(result, float), name
        if record.routine or record.operation:
            assert not inspect.unwrap(getattr(tack, name)).__defaults__, name


@routine
def endless(x):
    return endless(x) + 1.0


@routine
def unfinished(x):
    if x > 0:
        return x


@pytest.mark.parametrize(
    ("function", "message"), [(endless, "calls itself"), (unfinished, "may lack a `return`")]
)
def test_a_mistake_in_a_routine_is_named(function, message):
    with pytest.raises(InternalError, match=message):
        compile_routine(function, (tack.f32,))


def test_a_missing_routine_is_named():
    with pytest.raises(LookupError, match="routine named sinc"):
        routine_of(Intrinsic("sinc", 1, routine="library"))


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_one_is_a_documented_function_that_python_cannot_run(name):
    function = getattr(tack, name)
    assert name in dir(tack) and function.__name__ == name and function.__doc__
    with pytest.raises(RuntimeError, match=rf"tack.{name}\(\) can only be used inside"):
        function(*[1.0] * len(inspect.signature(function).parameters))


def test_a_star_import_gives_the_public_ones_and_hides_nothing_of_pythons():
    names = {}
    exec("from tack import *", names)
    assert PUBLIC.keys() - names.keys() == {"abs", "all", "any", "max", "min", "pow", "round"}
    assert not names.keys() & {*vars(builtins), *intrinsics_in(vars(primitives))}


def test_importing_tack_loads_neither_the_library_nor_the_evaluator():
    modules = finish(start("-c", "import sys, tack; print(*sys.modules)")).split()
    assert "tack.frontend.intrinsics" in modules
    assert not {"tack.frontend.library", "tack.frontend.evaluator"} & {*modules}
