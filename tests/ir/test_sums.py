"""Which locals `fast_math` takes for sums."""

import pytest
from support.ir_writing import array, nodes_in, param

from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.passes.sums import free_sums
from tack.ir.types import f32, i64

UPDATES = {
    "add": (True, lambda make, total, x: make("add", x, total)),
    "subtract": (True, lambda make, total, x: make("sub", total, x)),
    "fused": (True, lambda make, total, x: make("fma", x, x, make("add", total, x))),
    "filtered": (
        True,
        lambda make, total, x: make("select", make("lt", x, x), make("add", total, x), total),
    ),
    "alternate": (False, lambda make, total, x: make("sub", x, total)),
    "double": (False, lambda make, total, x: make("add", total, total)),
    "scale": (False, lambda make, total, x: make("fma", total, x, x)),
    "replace": (False, lambda make, total, x: x),
    "reset": (False, lambda make, total, x: make("select", make("lt", x, x), x, total)),
    "tested": (False, lambda make, total, x: make("select", make("lt", total, x), total, x)),
}


@pytest.mark.parametrize("name", UPDATES)
def test_only_a_local_that_is_added_to_is_freed(name):
    builder, (is_sum, update) = Builder(), UPDATES[name]
    total = builder.declare("total", ir.const(f32, 0))
    with builder.count(param(i64)) as k:
        builder.assign(total, update(builder.op, builder.read(total), builder.load(array(f32), k)))
    [loop] = nodes_in(free_sums(builder.scope.body), ir.For)
    assert (loop.sums, loop.is_order_free) == ((total,) * is_sum, is_sum)
