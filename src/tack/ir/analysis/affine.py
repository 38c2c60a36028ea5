"""Integers as sums of products, which shows how an index moves and when two are a constant apart.

What the analysis cannot see into, such as a load, an argument or a remainder, is an *atom*. An
index is affine when each term has at most one atom that changes in the loop. The other atoms of
that term are its stride, as `width` is in `i * width + j`.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tack.ir import nodes as ir
from tack.ir.analysis.ranges import Ranges
from tack.ir.arithmetic import convert
from tack.ir.types import SIGNED

# Past these, a sum counts as an atom. That keeps the analysis linear in the size of a kernel.
_MOST_TERMS, _MOST_FACTORS, _LARGEST_COEFFICIENT = 24, 5, 2**64

Atom: TypeAlias = Any
Product: TypeAlias = tuple[Atom, ...]  # Sorted, so that equal products are equal tuples.


@dataclass(frozen=True, slots=True)
class Sum:
    terms: frozenset[tuple[Product, int]]  # Each with its coefficient, which is not 0.
    offset: int

    @staticmethod
    def of_atom(atom: Atom) -> "Sum":
        return Sum(frozenset([((atom,), 1)]), 0)

    @staticmethod
    def of_terms(terms: Iterable[tuple[Product, int]]) -> "Sum":
        """The empty product stands for the offset."""
        totals: dict[Product, int] = {}
        for product, coefficient in terms:
            totals[product] = totals.get(product, 0) + coefficient
        offset = totals.pop((), 0)
        return Sum(frozenset([term for term in totals.items() if term[1]]), offset)

    def __add__(self, other: "Sum | int") -> "Sum":
        if isinstance(other, int):
            return Sum(self.terms, self.offset + other)
        if not (self.terms and other.terms):
            return Sum(self.terms or other.terms, self.offset + other.offset)
        return Sum.of_terms([*self.terms, *other.terms, ((), self.offset + other.offset)])

    def __neg__(self) -> "Sum":
        return self * -1

    def __sub__(self, other: "Sum | int") -> "Sum":
        return self + -other

    def __mul__(self, other: "Sum | int") -> "Sum":
        if isinstance(other, Sum) and other.terms:
            return Sum.of_terms(
                (tuple(sorted(first + second, key=id)), a * b)
                for first, a in (*self.terms, ((), self.offset))
                for second, b in (*other.terms, ((), other.offset))
            )
        factor = other if isinstance(other, int) else other.offset
        if factor in (0, 1):
            return self if factor else ZERO
        return Sum(frozenset([(p, c * factor) for p, c in self.terms]), self.offset * factor)

    @property
    def atoms(self) -> list[Atom]:
        return [atom for product, _ in self.terms for atom in product]

    def split(self, atom: Atom) -> "tuple[Sum, Sum]":
        """The `stride` and `rest` for which this is `stride * atom + rest`."""
        stride, rest = [], []
        for product, coefficient in self.terms:
            if atom in product:
                position = product.index(atom)
                stride.append((product[:position] + product[position + 1 :], coefficient))
            else:
                rest.append((product, coefficient))
        return Sum.of_terms(stride), Sum(frozenset(rest), self.offset)

    def stride(self, atom: Atom) -> int | None:
        """How far the sum moves when the atom does by 1, if that is a constant."""
        stride = self.split(atom)[0]
        return None if stride.terms else stride.offset

    def grouped(self, changes: Callable[[Atom], bool]) -> "dict[Product, Sum]":
        """For each product of atoms that change, its stride. The empty one has all the rest."""
        groups: dict[Product, list[tuple[Product, int]]] = {(): [((), self.offset)]}
        for product, coefficient in self.terms:
            fixed = tuple([atom for atom in product if not changes(atom)])
            groups.setdefault(tuple(filter(changes, product)), []).append((fixed, coefficient))
        return {product: Sum.of_terms(terms) for product, terms in groups.items()}

    def is_multiple_of(self, number: int) -> bool:
        return math.gcd(self.offset, *[coefficient for _, coefficient in self.terms]) % number == 0


ZERO = Sum(frozenset(), 0)


def linear_factors(node: ir.Op) -> tuple[int, ...] | None:
    """The multiple of each operand that an integer operation adds up, before it wraps."""
    last = node.operands[-1]
    if not (node.type.is_integer and last.type.is_integer):
        return None
    match node.op:
        case "add" | "sub":
            return (1, 1 if node.op == "add" else -1)
        case "cast" | "neg":
            return (1 if node.op == "cast" else -1,)
        case "mul" if isinstance(last, ir.Const):
            return (int(last.value), 0)
        case "shl" | "shift_left" if isinstance(last, ir.Const):
            return (1 << int(last.value), 0) if 0 <= last.value < node.type.bits else None
    return None


def is_widening(node: ir.Op) -> bool:
    return node.op == "cast" and node.type.bits > node.operands[0].type.bits


def stride_of(node: ir.Op, strides: Sequence[int | None]) -> int | None:
    """An operation's constant stride, before it wraps, from those of its operands."""
    if node.op == "select":
        return strides[1] if strides[0] == 0 and strides[1] == strides[2] else None
    factors = linear_factors(node)
    if factors is None or None in strides:
        return None
    return sum(factor * (stride or 0) for factor, stride in zip(factors, strides, strict=True))


class Affine:
    """The sum that each integer equals, modulo 2 to the `bits`.

    Modulo 2^32 is exact for the valid indices of a small buffer. Narrower arithmetic is seen into
    only where `ranges` show that it does not wrap.
    """

    def __init__(self, body: ir.Body, bits: int, ranges: Ranges | None = None) -> None:
        self._bits, self._ranges = bits, ranges
        self._known: dict[ir.Value, Sum] = {}
        self._wrapping: set[ir.Value] = set()
        for node in ir.walk(body):
            if isinstance(node, ir.Op) and node.type.is_integer:
                self._note(node)

    def of(self, value: ir.Value) -> Sum:
        known = self._known.get(value)
        if known is None:
            if isinstance(value, ir.Const):
                known = Sum(ZERO.terms, int(value.value))
            elif isinstance(value, ir.Subscript):
                axes = zip(value.indices, value.strides, strict=True)
                known = sum([self.of(index) * self.of(stride) for index, stride in axes], ZERO)
            else:
                known = Sum.of_atom(value)
            known = self._known[value] = self._reduced(known)
        return known

    def is_exact(self, value: ir.Value) -> bool:
        """Whether, with 64 bits, the value equals its sum outright."""
        return value not in self._wrapping

    def unwrapped(self, node: ir.Op) -> Sum | None:
        """What an operation would give if it had room."""
        if (factors := linear_factors(node)) is not None:
            pairs = zip(node.operands, factors, strict=True)
            return sum([self.of(operand) * factor for operand, factor in pairs if factor], ZERO)
        return self.of(node.operands[0]) * self.of(node.operands[1]) if node.op == "mul" else None

    def _note(self, node: ir.Op) -> None:
        never_wraps = self._ranges is not None and self._ranges.never_wraps(node)
        if not (never_wraps or node.type.bits >= self._bits):
            return
        found = self.unwrapped(node)
        if found is not None and _is_modest(found := self._reduced(found)):
            self._known[node] = found
            if not (never_wraps and self._wrapping.isdisjoint(node.operands)):
                self._wrapping.add(node)

    def _reduced(self, found: Sum) -> Sum:
        type = SIGNED[self._bits]
        numbers = [found.offset, *[coefficient for _, coefficient in found.terms]]
        if self._bits == 64 or all(map(type.holds, numbers)):
            return found
        return Sum.of_terms((p, convert(c, type)) for p, c in (*found.terms, ((), found.offset)))


def _is_modest(found: Sum) -> bool:
    return len(found.terms) <= _MOST_TERMS and all(
        len(product) <= _MOST_FACTORS and abs(coefficient) <= _LARGEST_COEFFICIENT
        for product, coefficient in (*found.terms, ((), found.offset))
    )
