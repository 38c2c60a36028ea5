"""Each intrinsic's record is complete, and is all that makes it a name of `tack`."""

import builtins
import inspect

import pytest
from support.processes import finish, start

import tack
from tack.frontend import intrinsics, primitives
from tack.frontend.declaring import intrinsics_in
from tack.frontend.evaluator.builtins import _RECORDS, _RULES
from tack.ir.operations import OPERATIONS

PUBLIC = intrinsics_in(vars(intrinsics))


def test_each_has_exactly_one_way_to_compile():
    for name, record in _RECORDS.items():
        ways = [record.operation, record.routine, _RULES.get(name)]
        assert sum(map(bool, ways)) == (name not in ("range", "ndindex")), name
        if record.operation:
            assert OPERATIONS[record.operation].signature.arity == record.arity, name
    assert _RULES.keys() <= _RECORDS.keys()


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_one_is_a_documented_function_that_python_cannot_run(name):
    function = getattr(tack, name)
    assert name in dir(tack) and function.__name__ == name and function.__doc__
    with pytest.raises(RuntimeError, match=rf"tack.{name}\(\) can only be used inside"):
        function(*[1.0] * len(inspect.signature(function).parameters))


def test_a_star_import_gives_the_public_ones_and_hides_nothing_of_pythons():
    names = {}
    exec("from tack import *", names)
    assert PUBLIC.keys() - names.keys() == {"abs", "all", "any", "max", "min", "pow"}
    assert not names.keys() & {*vars(builtins), *intrinsics_in(vars(primitives))}


def test_importing_tack_loads_neither_the_library_nor_the_evaluator():
    modules = finish(start("-c", "import sys, tack; print(*sys.modules)")).split()
    assert "tack.frontend.intrinsics" in modules
    assert not {"tack.frontend.library", "tack.frontend.evaluator"} & {*modules}
