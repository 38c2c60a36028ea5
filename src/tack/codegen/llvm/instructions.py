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
        arguments = ", ".join(map(str, operands))
        return code.value(result, f"call{flags} {result} @llvm.{spelling[1:]}({arguments})")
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


def atomic(code: Code, op: str, type: ScalarType, address: Operand, value: Operand) -> Operand:
    prefix = "f" if type.is_float else "" if op == "add" or type.is_signed else "u"
    return code.value(value.type, f"atomicrmw {prefix}{op} {address}, {value} monotonic")


def combine(code: Code, op: str, type: ScalarType, old: Operand, value: Operand) -> Operand:
    """What that atomic would store."""
    if op == "add":
        return code.binary("fadd" if type.is_float else "add", old, value)
    name = f"{op}num" if type.is_float else "us"[type.is_signed] + op
    return code.call(old.type, f"@llvm.{name}", old, value)
