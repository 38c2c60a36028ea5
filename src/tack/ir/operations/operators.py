"""The operations that have no public name: those behind operators, conversions and the library."""

import math
import operator
from functools import partial

from tack.ir.arithmetic import divide, quotient, reinterpret, shift_left, shift_right, to_whole
from tack.ir.operations.record import Operation, Signature, alike
from tack.ir.types import boolean, u32, u64

_BITS = "iub"  # The kinds of type that are not floats.

COMPARISON = Signature(2, lambda result, a, b: result is boolean and a is b, typed_by=None)
_SELECT = Signature(3, lambda result, test, a, b: test is boolean and a is b is result, typed_by=1)
_SHIFT = Signature(2, lambda result, a, count: a is result and not a.is_float and count.is_integer)
_COUNT = Signature(1, lambda result, a: result is a and a in (u32, u64))
_CAST = Signature(1, lambda result, a: result is not boolean)
_TRUNCATE = Signature(1, lambda result, a: result.is_integer and a.is_float)
_BITCAST = Signature(1, lambda result, a: result is not boolean and result.bits == a.bits)

_comparison = partial(Operation, signature=COMPARISON, wide_cost=3)

OPERATORS = (
    Operation("add", alike(2), operator.add, ("fadd", "add", "add"), "+"),
    Operation("sub", alike(2), operator.sub, ("fsub", "sub", "sub"), "-"),
    Operation("mul", alike(2), operator.mul, ("fmul", "mul", "mul"), "*", wide_cost=6, latency=4),
    Operation("neg", alike(1), operator.neg, ("fneg", "", ""), "-", latency=1),
    Operation("abs", alike(1), abs, ("@fabs", "", ""), "fabs"),
    # A NaN loses, and a tie gives the second operand, which fixes the sign of a zero.
    Operation("min", alike(2), lambda a, b: a if a < b or b != b else b),
    Operation("max", alike(2), lambda a, b: a if a > b or b != b else b),
    Operation("select", _SELECT, lambda test, a, b: a if test else b, wide_cost=4, latency=2),

    _comparison("eq", meaning=operator.eq, llvm=("fcmp oeq", "icmp eq", "icmp eq"), c="=="),
    _comparison("ne", meaning=operator.ne, llvm=("fcmp une", "icmp ne", "icmp ne"), c="!="),
    _comparison("lt", meaning=operator.lt, llvm=("fcmp olt", "icmp slt", "icmp ult"), c="<"),
    _comparison("le", meaning=operator.le, llvm=("fcmp ole", "icmp sle", "icmp ule"), c="<="),

    Operation("div", alike(2, "f"), divide, ("fdiv", "", ""), "/",
              cost=4, latency=12, uses_divider=True),
    Operation("trunc", alike(1, "f"), partial(to_whole, math.trunc), ("@trunc", "", ""), "trunc"),
    Operation("rint", alike(1, "f"), partial(to_whole, round), ("@rint", "", ""), "rint"),
    Operation("copysign", alike(2, "f"), math.copysign, ("@copysign", "", ""), "copysign"),

    Operation("and", alike(2, _BITS), operator.and_, ("", "and", "and"), "&"),
    Operation("or", alike(2, _BITS), operator.or_, ("", "or", "or"), "|"),
    Operation("xor", alike(2, _BITS), operator.xor, ("", "xor", "xor"), "^"),
    Operation("not", alike(1, _BITS), operator.invert),
    Operation("floordiv", alike(2, _BITS), lambda a, b: a // b if b else 0, is_slow=True),
    Operation("mod", alike(2, _BITS), lambda a, b: a % b if b else 0, is_slow=True),
    Operation("shift_left", _SHIFT, shift_left),
    Operation("shift_right", _SHIFT, shift_right),
    Operation("popcount", _COUNT, int.bit_count, ("", "", "@ctpop"), cost=2, wide_cost=6),
    Operation("clz", _COUNT, lambda type, _, a: type.bits - a.bit_length(),
              ("", "", "@ctlz, i1 false"), cost=2, wide_cost=12, needs_types=True),

    Operation("cast", _CAST, lambda a: a, wide_cost=3),
    Operation("bitcast", _BITCAST, reinterpret, latency=0, needs_types=True),

    # The machine's forms of integer division, of the shifts and of a float's `cast` to an integer.
    # `expand_arithmetic` makes them, with operands that cannot trap or overflow.
    Operation("quot", alike(2, _BITS), quotient, ("", "sdiv", "udiv"), "/",
              cost=8, latency=24, is_slow=True),
    Operation("shl", alike(2, _BITS), shift_left, ("", "shl", "shl"), "<<"),
    Operation("shr", alike(2, _BITS), shift_right, ("", "ashr", "lshr"), ">>", wide_cost=4),
    Operation("truncate", _TRUNCATE, lambda a: a),
)  # fmt: skip
