"""The LLVM instructions for each machine operation, on scalars and vectors alike."""

from collections.abc import Sequence

from tack.codegen.llvm.text import Code, Operand, constant, type_name
from tack.ir import nodes as ir
from tack.ir.diagnostics import InternalError
from tack.ir.types import ScalarType

_FLOAT_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_FLOAT_INTRINSICS = {
    "abs": "fabs", "sqrt": "sqrt", "fma": "fma", "floor": "floor", "ceil": "ceil",
    "trunc": "trunc", "rint": "rint", "copysign": "copysign",
}  # fmt: skip
_FLOAT_PREDICATES = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole"}
_SIGNLESS = ("add", "sub", "mul", "and", "or", "xor", "shl")
_BY_SIGN = {"quot": ("udiv", "sdiv"), "shr": ("lshr", "ashr")}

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
    if source.is_float:
        if op in _FLOAT_PREDICATES:
            return code.compare(f"fcmp {_FLOAT_PREDICATES[op]}", first, last)
        if op in _FLOAT_ARITHMETIC:
            return code.binary(_FLOAT_ARITHMETIC[op] + flags, first, last)
        if op in _FLOAT_INTRINSICS:
            arguments = ", ".join(map(str, operands))
            return code.value(
                result, f"call{flags} {result} @llvm.{_FLOAT_INTRINSICS[op]}({arguments})"
            )
        if op == "neg":
            return code.value(result, f"fneg {first}")
    elif op in _SIGNLESS:
        return code.binary(op, first, last)
    elif op in ("eq", "ne", "lt", "le"):
        sign = "" if op in ("eq", "ne") else "us"[source.is_signed]
        return code.compare(f"icmp {sign}{op}", first, last)
    elif op in _BY_SIGN:
        return code.binary(_BY_SIGN[op][source.is_signed], first, last)
    elif op == "neg":
        return code.binary("sub", constant(ir.const(source, 0), lanes), first)
    elif op == "not":
        return code.binary(
            "xor", first, constant(ir.const(source, source.highest | source.lowest), lanes)
        )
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
