"""The LLVM instructions for each machine operation, on scalars and vectors alike."""

from collections.abc import Sequence

from tack.codegen.llvm.text import Code, Operand, constant, type_name
from tack.ir import nodes as ir
from tack.ir.diagnostics import InternalError
from tack.ir.operations import COMPARISONS, OPERATIONS
from tack.ir.types import ScalarType

# NaN and infinity keep their meaning even so.
FAST_MATH_FLAGS = " reassoc contract arcp afn nsz"


def operation(
    code: Code, node: ir.Op, operands: Sequence[Operand], lanes: int, flags: str
) -> Operand:
    op, source, first, last = node.op, node.operands[0].type, operands[0], operands[-1]
    result = type_name(node.type, lanes)
    if op == "select":
        return code.select(*operands)
    if op in ("cast", "truncate", "bitcast"):
        instruction = "bitcast" if op == "bitcast" else conversion(source, node.type)
        return first if first.type == result else code.convert(instruction, first, result)
    spelling = OPERATIONS[op].llvm[0 if source.is_float else 1 if source.is_signed else 2]
    flags = flags if source.is_float else ""
    if spelling.startswith("@"):
        name, *options = spelling[1:].split(", ")
        arguments = ", ".join([*map(str, operands), *options])
        return code.value(result, f"call{flags} {result} @llvm.{name}({arguments})")
    if op in COMPARISONS:
        return code.compare(spelling, first, last)
    if spelling and len(operands) == 1:
        return code.value(result, f"{spelling} {first}")
    if spelling:
        return code.binary(spelling + flags, first, last)
    if op == "neg":
        return code.binary("sub", constant(ir.const(source, 0), lanes), first)
    if op == "not":
        ones = ir.const(source, source.highest | source.lowest)
        return code.binary("xor", first, constant(ones, lanes))
    raise InternalError(f"LLVM has no instruction for `{op}` on {source.name}")


def conversion(source: ScalarType, target: ScalarType) -> str:
    if source.is_float and target.is_float:
        return "fpext" if target.bits > source.bits else "fptrunc"
    if source.is_float:
        return "fptosi" if target.is_signed else "fptoui"
    if target.is_float:
        return "sitofp" if source.is_signed else "uitofp"
    if target.bits < source.bits:
        return "trunc"
    return "sext" if source.is_signed else "zext"


def atomic(
    code: Code,
    op: str,
    type: ScalarType,
    address: Operand,
    value: Operand,
    expected: Operand | None = None,
    *,
    is_ordered: bool = False,
) -> Operand:
    order = "seq_cst" if is_ordered else "monotonic"
    if expected is not None:  # `cmpxchg` takes only integers.
        word = f"i{type.bits}"
        old, new = (code.convert("bitcast", each, word) for each in (expected, value))
        pair = code.value(f"{{{word}, i1}}", f"cmpxchg {address}, {old}, {new} {order} {order}")
        return code.convert("bitcast", code.value(word, f"extractvalue {pair}, 0"), value.type)
    prefix = "f" if type.is_float else "u" if op in ("min", "max") and not type.is_signed else ""
    name = "xchg" if op == "exchange" else prefix + op
    return code.value(value.type, f"atomicrmw {name} {address}, {value} {order}")


def combine(code: Code, op: str, type: ScalarType, old: Operand, value: Operand) -> Operand:
    """What that atomic would store."""
    if op not in ("min", "max"):
        return code.binary("fadd" if type.is_float else op, old, value)
    name = f"{op}num" if type.is_float else "us"[type.is_signed] + op
    return code.call(old.type, f"@llvm.{name}", old, value)
