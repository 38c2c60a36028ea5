"""Integer division in SIMD lanes. No CPU has it, but doubles give exact quotients up to a size.

Scalar code keeps the processor's division. A reciprocal's corrections take about as long.
"""

from tack.codegen.llvm import instructions
from tack.codegen.llvm.masked import MaskedEmitter
from tack.codegen.llvm.text import Operand, constant, long, type_name
from tack.ir import nodes as ir
from tack.ir.types import boolean, f64, i64

_EXACT_BITS = 48
# A reciprocal is rounded this much away from zero. It then cannot pull an exact quotient below its
# integer, and is too close to push any other past the next.
_BIAS = 1 + 2.0**-50
# Adding this to an integer of up to 51 bits leaves that integer in the low bits of the double.
_SHIFTER, _SHIFTER_BITS = 1.5 * 2.0**52, 0x4338 << 48


def quotient(emitter: MaskedEmitter, node: ir.Op) -> Operand:
    code, lanes, type = emitter.code, emitter.lanes, node.type
    dividend, divisor = node.operands
    double, is_wide = type_name(f64, lanes), type.bits == 64
    shifter = constant(ir.const(f64, _SHIFTER), lanes)
    shifter_bits = constant(ir.const(i64, _SHIFTER_BITS), lanes)

    def to_doubles(value: ir.Value) -> Operand:
        if not is_wide:
            return code.convert(instructions.conversion(type, f64), emitter.vector(value), double)
        shifted = code.binary("add", emitter.vector(value), shifter_bits)
        return code.binary("fsub", code.convert("bitcast", shifted, double), shifter)

    def in_doubles() -> Operand:
        if emitter.shape.varies(divisor):
            ratio = code.binary("fdiv", to_doubles(dividend), to_doubles(divisor))
        else:
            by = code.convert(instructions.conversion(type, f64), emitter.scalar(divisor), "double")
            reciprocal = code.binary("fdiv", constant(ir.const(f64, _BIAS)), by)
            ratio = code.binary("fmul", to_doubles(dividend), code.splat(reciprocal, lanes))
        if not is_wide:
            return code.convert(instructions.conversion(f64, type), ratio, type_name(type, lanes))
        shifted = code.binary("fadd", code.call(double, "@llvm.trunc", ratio), shifter)
        return code.binary("sub", code.convert("bitcast", shifted, shifter_bits.type), shifter_bits)

    converted = node.operands if emitter.shape.varies(divisor) else [dividend]
    doubtful = [v for v in converted if max(map(abs, emitter.ranges.of(v))) >> _EXACT_BITS - 1]
    if not doubtful:
        return in_doubles()
    are_exact = constant(ir.const(boolean, 1), lanes)
    for value in doubtful:
        lift = constant(ir.const(type, type.is_signed << _EXACT_BITS - 1), lanes)
        lifted = code.binary("add", emitter.vector(value), lift)
        limit = constant(ir.const(type, 1 << _EXACT_BITS), lanes)
        are_exact = code.binary("and", are_exact, code.compare("icmp ult", lifted, limit))

    def lane_by_lane() -> Operand:
        if not (emitter.shape.varies(divisor) or isinstance(divisor, ir.Const)):
            return _by_reciprocal(emitter, node)
        operands = list(map(emitter.vector, node.operands))
        return instructions.operation(code, node, operands, lanes, "")

    return code.choose(emitter.holds_where_active(are_exact), in_doubles, lane_by_lane)


def _by_reciprocal(emitter: MaskedEmitter, node: ir.Op) -> Operand:
    """For 64 bits, as of a hash. The top half of n * ((2**64 - 1) // d) is n // d, or one less."""
    code, type, (dividend, divisor) = emitter.code, node.type, node.operands

    def size_of(value: Operand) -> Operand:
        return code.call("i64", "@llvm.abs", value, "i1 false") if type.is_signed else value

    by = emitter.scalar(divisor)
    size = size_of(by)
    reciprocal = code.resize(code.binary("udiv", long(-1), size), "i128")

    def divided(value: Operand) -> Operand:
        product = code.binary("mul", code.resize(whole := size_of(value), "i128"), reciprocal)
        nearly = code.resize(code.binary("lshr", product, Operand("i128", "64")), "i64")
        rest = code.binary("sub", whole, code.binary("mul", nearly, size))
        exact = code.binary("add", nearly, code.resize(code.compare("icmp uge", rest, size), "i64"))
        if not type.is_signed:
            return exact
        is_negative = code.compare("icmp slt", code.binary("xor", value, by), long(0))
        return code.select(is_negative, code.binary("sub", long(0), exact), exact)

    return emitter.by_lane(type, divided, [emitter.vector(dividend)])
