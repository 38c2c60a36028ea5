"""Short ways to write IR by hand in tests."""

from tack.ir import nodes as ir
from tack.ir.diagnostics import NOWHERE
from tack.ir.passes import analyze, decide, optimize
from tack.ir.target import CPU
from tack.ir.types import i32, i64


def param(type, slot=0):
    return ir.Param(type, slot, f"p{slot}")


def array(type, slot=0, **options):
    return ir.Buffer(type, f"a{slot}", ir.Space.ARGUMENT, slot=slot, **options)


def op(name, type, *operands):
    """An operation as it is, with none of the builder's folding."""
    return ir.Op(name, type, operands, NOWHERE)


def int32(value):
    return ir.const(i32, value)


def int64(value):
    return ir.const(i64, value)


def decided(body):
    return decide(analyze(body)).body


def optimized(body):
    return optimize(decided(body), CPU)


def nodes_in(body, kind):
    return [node for node in ir.walk(body) if isinstance(node, kind)]


def emit_if(builder, condition, then, otherwise=lambda: None):
    """Emit a branch whose arms the two functions fill."""
    with builder.when(condition):
        then()
    with builder.otherwise():
        otherwise()
    return builder.scope.statements[-1]


def emit_for(builder, count, body):
    """Emit a counted loop that `body`, given the index, fills."""
    with builder.count(count) as index:
        body(index)
    return builder.scope.statements[-1]


def emit_block(builder, body):
    """Emit a block that `body`, given the label, fills."""
    label = ir.Label("end")
    with builder.inside() as scope:
        body(label)
    return builder.emit(ir.Block(label, scope.body, NOWHERE))
