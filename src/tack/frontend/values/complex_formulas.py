"""Complex arithmetic on pairs of floats, all of one type. Signed zeros are as in `cmath`."""

import math
from collections.abc import Callable
from typing import TypeAlias

from tack.frontend.library import (
    complex_parts,
    exponential,
    inverse_trigonometric,
    roots,
    trigonometric,
)
from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.types import f32, i32, u64

Pair: TypeAlias = tuple[ir.Value, ir.Value]


class Formulas:
    def __init__(self, builder: Builder, call: Callable[..., ir.Value]) -> None:
        """`call` takes a routine and its operands."""
        self._builder, self._call = builder, call
        self._op, self._with = builder.op, builder.with_number

    def _where(self, condition: ir.Value, then: Pair, otherwise: Pair) -> Pair:
        real, imag = (self._op("select", condition, then[k], otherwise[k]) for k in (0, 1))
        return real, imag

    def _is_zero(self, z: Pair) -> ir.Value:
        return self._op("and", *[self._with("eq", part, 0) for part in z])

    def same(self, z: Pair) -> Pair:
        return z

    def neg(self, z: Pair) -> Pair:
        return self._op("neg", z[0]), self._op("neg", z[1])

    def conjugate(self, z: Pair) -> Pair:
        return z[0], self._op("neg", z[1])

    def add(self, z: Pair, w: Pair) -> Pair:
        return self._op("add", z[0], w[0]), self._op("add", z[1], w[1])

    def sub(self, z: Pair, w: Pair) -> Pair:
        return self._op("sub", z[0], w[0]), self._op("sub", z[1], w[1])

    def mul(self, z: Pair, w: Pair) -> Pair:
        """Nothing is fused, so the order of the factors is free, and z * conj(z) is real."""
        ac, ad, bc, bd = (self._op("mul", x, y) for x in z for y in w)
        return self._op("sub", ac, bd), self._op("add", ad, bc)

    def div(self, z: Pair, w: Pair) -> Pair:
        (a, b), routine = z, complex_parts.real_of_quotient
        return self._call(routine, a, b, *w), self._call(routine, b, self._op("neg", a), *w)

    def abs(self, z: Pair) -> ir.Value:
        return self._call(roots.hypot, *z)

    def phase(self, z: Pair) -> ir.Value:
        return self._call(inverse_trigonometric.atan2, z[1], z[0])

    def log(self, z: Pair) -> Pair:
        return self._call(complex_parts.log_of_magnitude, *z), self.phase(z)

    def log10(self, z: Pair) -> Pair:
        real, imag = (self._with("div", part, math.log(10)) for part in self.log(z))
        return real, imag

    def sqrt(self, z: Pair) -> Pair:
        op, (x, y) = self._op, z
        larger, height = self._call(complex_parts.larger_part_of_root, x, y), op("abs", y)
        is_plain = op("or", self._is_zero(z), self._with("eq", height, math.inf))
        smaller = op("select", is_plain, height, op("div", height, op("add", larger, larger)))
        real, imag = self._where(self._with("lt", x, 0), (smaller, larger), (larger, smaller))
        return real, op("copysign", imag, y)

    def exp(self, z: Pair) -> Pair:
        op, by, (x, y) = self._op, self._with, z
        # There exp(x) may overflow where the parts do not, so they take it in two halves.
        is_large = op("lt", ir.const(x.type, 88 if x.type is f32 else 709), x)
        first = self._call(exponential.exp, op("select", is_large, by("mul", x, 0.5), x))
        second = op("select", is_large, first, ir.const(x.type, 1))
        real, imag = (
            op("mul", op("mul", self._call(routine, y), first), second)
            for routine in (trigonometric.cos, trigonometric.sin)
        )
        imag = op("select", by("eq", y, 0), y, imag)
        # With an infinite x, the magnitude is known even if the angle is not.
        has_no_angle = op("not", by("lt", op("abs", y), math.inf))
        is_limit = op("and", has_no_angle, by("eq", op("abs", x), math.inf))
        return self._where(is_limit, (first, by("mul", first, 0)), (real, imag))

    def pow(self, z: Pair, w: Pair) -> Pair:
        zero, one, nan = (ir.const(z[0].type, number) for number in (0, 1, math.nan))
        of_zero = self._where(self._with("le", w[0], 0), (nan, nan), (zero, zero))
        general = self._where(self._is_zero(z), of_zero, self.exp(self.mul(w, self.log(z))))
        return self._where(self._is_zero(w), (one, zero), general)

    def constant_power(self, count: int, z: Pair) -> Pair:
        one = ir.const(z[0].type, 1), ir.const(z[0].type, 0)
        if count < 0:
            return self.div(one, self.constant_power(-count, z))
        if count < 2:
            return z if count else one
        half = self.constant_power(count // 2, z)
        square = self.mul(half, half)
        return self.mul(z, square) if count % 2 else square

    def integer_power(self, count: ir.Value, z: Pair) -> Pair:
        """By a squaring for each of the count's bits."""
        builder, op, by = self._builder, self._op, self._with
        one, size = self.constant_power(0, z), builder.cast(count, u64)
        is_negative = by("lt", count, 0)
        size = op("select", is_negative, op("neg", size), size)
        state = [builder.declare("power", part) for part in (*one, *z)]
        with builder.count(by("add", op("neg", builder.cast(op("clz", size), i32)), 64)) as bit:
            a, b, c, d = map(builder.read, state)
            is_set = builder.is_nonzero(by("and", op("shift_right", size, bit), 1))
            product = self._where(is_set, self.mul((a, b), (c, d)), (a, b))
            for local, part in zip(state, (*product, *self.mul((c, d), (c, d))), strict=True):
                builder.assign(local, part)
        power = builder.read(state[0]), builder.read(state[1])
        if not count.type.is_signed:
            return power
        return self._where(is_negative, self.div(one, power), power)
