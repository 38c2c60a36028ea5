"""C expressions for machine operations, with none of C's undefined behaviour."""

import math
from collections.abc import Sequence

from tack.codegen.c.dialect import Dialect
from tack.ir import nodes as ir
from tack.ir.analysis.ranges import as_extremum
from tack.ir.diagnostics import InternalError
from tack.ir.operations import OPERATIONS, evaluate
from tack.ir.types import SIGNED, UNSIGNED, boolean

_MAY_OVERFLOW = frozenset({"add", "sub", "mul", "neg", "shl"})


def literal(dialect: Dialect, constant: ir.Const) -> str:
    type, value, suffix = constant.type, constant.value, dialect.suffixes.get(constant.type, "")
    if type is boolean:
        return "true" if value else "false"
    if isinstance(value, float):
        if math.isfinite(value):
            return f"({value.hex()}{suffix})"
        return dialect.bitcasts[type].format(literal(dialect, as_bits(constant)))
    if type.bits < 32:
        return f"(({dialect.types[type]}){value})"
    if value == type.lowest < 0:  # Its magnitude has no literal of this type.
        return f"({value + 1}{suffix} - 1)"
    return f"({value}{suffix})" if value < 0 else f"{value}{suffix}"


def as_bits(constant: ir.Const) -> ir.Const:
    """A float as an integer. An infinity has no spelling that can initialize a table."""
    if not constant.type.is_float:
        return constant
    integer = SIGNED[constant.type.bits]
    return ir.const(integer, evaluate("bitcast", integer, constant.type, [constant.value]))


def operation(dialect: Dialect, node: ir.Op, operands: Sequence[str]) -> str:
    op, type, first = node.op, node.type, operands[0]
    name = dialect.types[type]
    if op == "select":
        extremum = as_extremum(node)
        if extremum and (extremum[0], type) in dialect.functions:
            return f"{dialect.functions[extremum[0], type]}({operands[1]}, {operands[2]})"
        return f"{first} ? {operands[1]} : {operands[2]}"
    if op in ("cast", "truncate"):
        return f"({name}){first}"
    if op == "bitcast":
        return dialect.bitcasts[type].format(first)
    if (op, type) in dialect.functions:
        return f"{dialect.functions[op, type]}({', '.join(operands)})"
    if op == "not":
        return f"!{first}" if type is boolean else f"({name})~{first}"
    symbol = OPERATIONS[op].c
    if not symbol or symbol.isidentifier():
        raise InternalError(f"C has no spelling for `{op}` on {type.name}")

    wraps = type.is_integer and op in _MAY_OVERFLOW
    if wraps:  # Only unsigned arithmetic wraps in C, and only from 32 bits up.
        operands = [f"({dialect.types[UNSIGNED[max(type.bits, 32)]]}){each}" for each in operands]
    text = symbol + operands[0] if len(operands) == 1 else f" {symbol} ".join(operands)
    if type.is_integer and type.bits < 32:
        return f"({name}){dialect.opaque.format(text)}"
    return f"({name})({text})" if wraps else text
