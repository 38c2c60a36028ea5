"""Integers as sums of terms, which shows when two indices are a constant apart.

The sums hold modulo 2^32. That is exact for the valid indices of a small buffer.
"""

from collections import Counter
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.arithmetic import convert
from tack.ir.types import i32

_MOST_TERMS = 16


class Sum(NamedTuple):
    terms: frozenset[tuple[object, int]]  # Each is something unknown, and its coefficient.
    offset: int

    def is_multiple_of(self, power_of_two: int) -> bool:
        numbers = [self.offset, *(coefficient for _, coefficient in self.terms)]
        return not any(number % power_of_two for number in numbers)


class Sums:
    def __init__(self, body: ir.Body) -> None:
        self._known: dict[ir.Value, Sum] = {}
        self._products: dict[frozenset[Sum], ir.Op] = {}  # The first of each stands for all.
        for node in ir.walk(body):
            if isinstance(node, ir.Op) and all(map(_has_32_bits, (node, *node.operands))):
                found = self._of_operation(node)
                if found is not None and len(found.terms) <= _MOST_TERMS:
                    self._known[node] = found

    def of(self, value: ir.Value) -> Sum:
        if isinstance(value, ir.Const):
            return Sum(frozenset(), _wrapped(int(value.value)))
        return self._known.get(value) or _unknown(value)

    def _of_operation(self, node: ir.Op) -> Sum | None:
        first, last = self.of(node.operands[0]), self.of(node.operands[-1])
        match node.op:
            case "cast":
                return first
            case "add" | "sub":
                return _combined((first, 1), (last, 1 if node.op == "add" else -1))
            case "mul" if not last.terms:
                return _combined((first, last.offset))
            case "shl" if not last.terms:
                return _combined((first, 1 << last.offset % node.type.bits))
            case "mul":
                return _unknown(self._products.setdefault(frozenset((first, last)), node))
        return None


def _has_32_bits(value: ir.Value) -> bool:
    return value.type.is_integer and value.type.bits >= 32


def _unknown(value: ir.Value) -> Sum:
    return Sum(frozenset([(value, 1)]), 0)


def _wrapped(number: int) -> int:
    return int(convert(number, i32))


def _combined(*parts: tuple[Sum, int]) -> Sum:
    """The total of these sums, each times its factor."""
    coefficients: Counter[object] = Counter()
    for part, factor in parts:
        coefficients.update({term: coefficient * factor for term, coefficient in part.terms})
    terms = frozenset((term, _wrapped(c)) for term, c in coefficients.items() if _wrapped(c))
    return Sum(terms, _wrapped(sum(part.offset * factor for part, factor in parts)))
