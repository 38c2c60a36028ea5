"""What a `for` loop runs over, as counts from zero."""

from collections.abc import Sequence
from dataclasses import dataclass

from tack.frontend.errors import Misuse, mistyped, unsupported
from tack.frontend.values.kinds import Number, ObjectRef, Tuple, Value
from tack.frontend.values.literals import literal
from tack.frontend.values.requiring import as_scalar, describe
from tack.frontend.values.scalars import Scalars
from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.types import i64, u64


@dataclass(frozen=True, slots=True)
class Axis:
    """Round k of `count` gives the loop's variable the value start + k * step."""

    start: ir.Value
    count: ir.Value
    step: ir.Value

    def position(self, builder: Builder, index: ir.Value) -> Number:
        return Number(builder.op("add", builder.op("mul", index, self.step), self.start))


def range_axis(scalars: Scalars, arguments: Sequence[Value]) -> Axis:
    if not 1 <= len(arguments) <= 3:
        problem = f"range() takes one to three arguments, not {len(arguments)}"
        raise unsupported(problem, "write range(stop) or range(start, stop, step)")
    bounds = [as_scalar(argument, "a loop bound") for argument in arguments]
    if len(bounds) == 1:
        bounds.insert(0, literal(0))
    if len(bounds) == 2:
        bounds.append(literal(1))
    if bounds[2].is_literal and bounds[2].known == 0:
        raise unsupported("the step of a range cannot be zero", "use a positive or negative step")
    if bounds[2].type.is_float:
        raise mistyped("the step of a range must be an integer", "loop over k, and use k * step")
    for bound in bounds:
        if isinstance(bound.known, int) and not i64.holds(bound.known):
            raise Misuse(
                ValueError, f"the bound {bound.known} is too large", "loop variables are i64"
            )
    start, stop, step = (scalars.convert(bound, i64) for bound in bounds)
    is_narrow = _is_modest(start) and _is_modest(stop)
    return Axis(start, _count(scalars.builder, start, stop, step, is_narrow), step)


def _is_modest(value: ir.Value, depth: int = 4) -> bool:
    """Whether an i64 is a short sum of narrower integers, and so far from wrapping."""
    match value:
        case ir.Const():
            return abs(value.value) <= 2**32
        case ir.Op("cast", _, (operand,)):
            return operand.type.is_integer and operand.type.bits < 64
        case ir.Op("add" | "sub" | "neg", _, operands) if depth:
            return all(_is_modest(operand, depth - 1) for operand in operands)
    return False


def _count(
    builder: Builder, start: ir.Value, stop: ir.Value, step: ir.Value, is_narrow: bool
) -> ir.Value:
    """The length of a range. `is_narrow` says that the distance between its ends cannot wrap."""
    make, with_number, zero = builder.op, builder.with_number, ir.const(i64, 0)
    is_backward = with_number("lt", step, 0)
    low, high = make("select", is_backward, stop, start), make("select", is_backward, start, stop)
    distance = make("sub", high, low)
    if is_narrow or (isinstance(distance, ir.Const) and not isinstance(low, ir.Const)):
        distance = make("max", distance, zero)
    else:
        distance = make("sub", make("max", high, low), low)  # Right when read as unsigned.
    stride = make("abs", step)
    if stride is ir.const(i64, 1):
        return distance
    type = i64 if is_narrow and isinstance(stride, ir.Const) and stride.value > 0 else u64
    last = builder.cast(with_number("sub", distance, 1), type)
    count = with_number("add", make("floordiv", last, builder.cast(stride, type)), 1)
    is_empty = make("or", make("eq", distance, zero), make("eq", step, zero))
    return make("select", is_empty, zero, builder.cast(count, i64))


def grid_axes(scalars: Scalars, arguments: Sequence[Value]) -> list[Axis]:
    for argument in arguments:
        if isinstance(argument, Tuple) and (argument.is_shape or len(argument.items) != 2):
            problem = f"an extent is n or (start, end), not {describe(argument)}"
            raise unsupported(problem, "beside other extents, unpack a shape: *a.shape")
    return [range_axis(scalars, a.items if isinstance(a, Tuple) else [a]) for a in arguments]


def object_axes(scalars: Scalars, owner: ObjectRef) -> list[Axis]:
    """Slowest first, although `__tack_iterate__` names them fastest first."""
    names = getattr(owner.cls, "__tack_iterate__", None)
    is_listed = isinstance(names, (tuple, list)) and all(isinstance(name, str) for name in names)
    extents = [owner.members.get(name) for name in names or ()] if is_listed else []
    if not 1 <= len(extents) <= 3 or not all(isinstance(extent, Number) for extent in extents):
        raise mistyped(
            f"cannot loop over {describe(owner)}: it has no valid __tack_iterate__",
            'name one to three of its scalar attributes: __tack_iterate__ = ("nx", "ny")',
        )
    return [range_axis(scalars, [extent]) for extent in reversed(extents)]
