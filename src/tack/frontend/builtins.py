"""The intrinsics whose result follows from their arguments' values alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from tack.frontend import limits, tensors
from tack.frontend.errors import plural, unsupported
from tack.frontend.library.catalog import ELEMENTARY
from tack.frontend.memory import Memory
from tack.frontend.scalars import Scalars
from tack.frontend.tensors import componentwise
from tack.frontend.values import (
    Number,
    Tensor,
    Value,
    as_numeric,
    as_scalar,
    describe,
    flatten,
)
from tack.ir import nodes as ir
from tack.ir.types import FLOAT, ScalarType, f32, f64, i32, u32


@dataclass(frozen=True, slots=True)
class Rule:
    arity: int | None  # None if `apply` checks it.
    apply: Callable[..., Value]


def check_arity(name: str, arity: int, given: int) -> None:
    if given != arity:
        problem = f"{name}() takes {plural(arity, 'argument')}, not {given}"
        if name.startswith("atomic_"):
            raise unsupported(problem, f"pass the index apart: tack.{name}(a, i, value)")
        if name == "log" and given == 2:
            raise unsupported(problem, "write log(x) / log(base), or log2(x) or log10(x)")
        raise unsupported(problem, "check the call")


def builtin_rules(scalars: Scalars, memory: Memory) -> dict[str, Rule]:
    def each(arity: int, function: Callable[..., Number]) -> Rule:
        def apply(*arguments: Value) -> Value:
            return componentwise(function, *[as_numeric(a, "an argument") for a in arguments])

        return Rule(arity, apply)

    def on_floats(arity: int, op: str) -> Rule:
        return each(arity, partial(scalars.operate, op, to_float=True))

    return {
        **{name: each(1, partial(scalars.library, name)) for name in ELEMENTARY},
        **{name: on_floats(1, name) for name in ("sqrt", "floor", "ceil")},
        **{n: each(1, partial(scalars.classify, n)) for n in ("isnan", "isinf", "isfinite")},
        "atan2": each(2, partial(scalars.library, "atan2")),
        "pow": each(2, partial(scalars.binary, "pow")),
        "fabs": on_floats(1, "abs"),
        "fma": on_floats(3, "fma"),
        "abs": each(1, partial(scalars.unary, "abs")),
        "int": each(1, scalars.to_int),
        "float": each(1, lambda x: scalars.cast(x, scalars.precision)),
        "select": each(3, lambda mask, a, b: scalars.select(scalars.truth(mask), a, b)),
        **{op: Rule(None, partial(_extremum, scalars, op)) for op in ("min", "max")},
        "any": Rule(1, partial(_reduce_mask, scalars, "any", "or")),
        "all": Rule(1, partial(_reduce_mask, scalars, "all", "and")),
        **{f"vec{n}": Rule(None, partial(tensors.sized_vector, n)) for n in (2, 3, 4)},
        **{f"mat{n}": Rule(None, partial(tensors.square_matrix, n)) for n in (2, 3, 4)},
        "mat": Rule(None, tensors.matrix),
        "identity": Rule(1, tensors.identity),
        **{f"atomic_{op}": Rule(3, partial(memory.atomic, op)) for op in ("add", "min", "max")},
        "print": Rule(None, partial(_print, scalars)),
        "thread_id": Rule(0, partial(_from_device, scalars, "thread_id", i32)),
        "barrier": Rule(0, partial(_barrier, scalars)),
        # Tack's own libraries reach these through `library.primitives`.
        "rint": on_floats(1, "rint"),
        "trunc": on_floats(1, "trunc"),
        "copysign": on_floats(2, "copysign"),
        "to_bits": each(1, scalars.to_bits),
        "from_bits": each(1, partial(_from_bits, scalars)),
        "is_scalar": Rule(1, lambda x: _structural(isinstance(x, Number))),
        "is_double": Rule(1, lambda x: _structural(x.type is f64)),
        "is_float": Rule(1, lambda x: _structural(x.type.is_float)),
        "is_signed": Rule(1, lambda x: _structural(x.type.is_signed)),
        "like": each(2, lambda model, x: scalars.cast(x, model.type)),
        "widened": each(1, scalars.widened),
        "polynomial": Rule(2, partial(_polynomial, scalars)),
        "uniform": Rule(1, lambda x: _from_device(scalars, "uniform", x.type, x)),
        "ballot": Rule(1, lambda x: _from_device(scalars, "ballot", u32, Number(scalars.truth(x)))),
        "shuffle": Rule(2, lambda x, member: _from_device(scalars, "shuffle", x.type, x, member)),
        "count_ones": Rule(1, partial(_from_device, scalars, "count_ones", i32)),
        "elements": Rule(1, memory.elements),
        "unchecked": Rule(1, memory.unchecked),
        "check_index": Rule(2, memory.check_index),
        "shared_add": Rule(3, partial(memory.update, "add")),
        "sample_texture": Rule(4, partial(_from_device, scalars, "sample", f32)),
    }


def _extremum(scalars: Scalars, op: str, *arguments: Value) -> Value:
    if len(arguments) < 2:
        raise unsupported(f"{op}() takes two or more arguments", f"for a vector, write v.{op}()")
    operands = [as_numeric(argument, "an argument") for argument in arguments]
    return reduce(partial(componentwise, partial(scalars.binary, op)), operands)


def _reduce_mask(scalars: Scalars, name: str, op: str, mask: Value) -> Number:
    if not isinstance(mask, Tensor):
        problem = f"{name}() takes a vector or a matrix, not {describe(mask)}"
        raise unsupported(problem, "a scalar is a condition as it is")
    # Starting from the first again makes a lone component 0 or 1 too.
    return reduce(partial(scalars.logical, op), mask.items, mask.items[0])


def _print(scalars: Scalars, *arguments: Value) -> None:
    texts, values = [""], []
    for position, argument in enumerate(arguments):
        if position:
            texts[-1] += " "
        if isinstance(argument, str):
            texts[-1] += argument
        elif isinstance(argument, Number) and argument.exact is not None:
            texts[-1] += str(argument.exact)
        else:
            values.append(scalars.typed(as_scalar(argument, "a printed value")))
            texts.append("")
    if len(values) > limits.PRINTED_VALUES:
        problem = f"print() takes at most {limits.PRINTED_VALUES} numbers, not {len(values)}"
        raise unsupported(problem, "split it into several calls")
    scalars.builder.emit(ir.Print(tuple(texts), tuple(values), scalars.builder.span))


def _barrier(scalars: Scalars) -> None:
    scalars.builder.emit(ir.Barrier(scalars.builder.span))


def _from_device(scalars: Scalars, op: str, type: ScalarType, *operands: Number) -> Number:
    values = tuple(operand.value for operand in operands)
    return Number(scalars.builder.emit(ir.Intrinsic(op, type, values, scalars.builder.span)))


def _from_bits(scalars: Scalars, bits: Number) -> Number:
    return Number(scalars.builder.op("bitcast", bits.value, type=FLOAT[bits.type.bits]))


def _structural(holds: bool) -> Number:
    return Number(ir.const(i32, holds), is_structural=True)


def _polynomial(scalars: Scalars, x: Number, coefficients: Value) -> Number:
    terms: Sequence[Number] = flatten(coefficients)
    return reduce(lambda total, term: scalars.operate("fma", total, x, term), reversed(terms))
