"""What compiled code takes for granted about a call's integers, as arithmetic for the host."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tack.ir import nodes as ir
from tack.ir.interpreter import evaluate_pure
from tack.ir.types import ScalarType

UNBOUNDED = ScalarType("unbounded", 2048, "i")  # Wider than any product of a call's integers.
_REMEMBERED_CALLS = 64


@dataclass(frozen=True, slots=True, eq=False)
class Assumption:
    """It holds if `value` is at least `least`, or the code that relies on it is not `reached`."""

    value: ir.Value
    least: int
    reached: ir.Value
    claims: tuple[int, ...]  # The numbers of those that rest on it: see `analysis.claims`.


@dataclass(eq=False)
class Assumptions:
    operations: list[ir.Op]
    items: list[Assumption]
    checks: list[int]  # The claims that an index is inside.
    races: list[int]  # Those that accesses are apart. No code relies on them.
    sure: list[int]  # Where one of these is false, the call may be certain to go wrong.
    # A claim of ownership and two buffer slots. It is false if those overlap, as the loop then
    # updates the same memory under two names.
    rivals: Sequence[tuple[int, int, int]] = ()
    separate: Sequence[int] = ()  # The claims that no written array overlaps another at all.

    @cached_property
    def slots(self) -> list[int]:
        """Of the scalars that they depend on."""
        used = [value for node in self.operations for value in node.operands]
        return sorted({value.slot for value in used if isinstance(value, ir.Param)})

    def evaluate(self, scalars: Sequence[int | float]) -> list[tuple[bool, bool]]:
        """For each: whether its value is large enough, and whether it is reached."""
        wanted = [value for item in self.items for value in (item.value, item.reached)]
        found = evaluate_pure(self.operations, wanted, scalars)
        triples = zip(self.items, found[::2], found[1::2], strict=True)
        return [(value >= item.least, bool(reached)) for item, value, reached in triples]

    def joined(self, other: "Assumptions") -> "Assumptions":
        """All that the host has to evaluate for the two. The numbers of the claims mean nothing."""
        operations = self.operations + other.operations
        return Assumptions(operations, self.items + other.items, [], [], [])

    def false_claims(self, scalars: Sequence[int | float]) -> frozenset[int]:
        key = tuple([scalars[slot] for slot in self.slots])
        found = self._answers.get(key)
        if found is None:
            pairs = zip(self.items, self.evaluate(scalars), strict=True)
            found = frozenset(
                [k for item, (holds, reached) in pairs if reached > holds for k in item.claims]
            )
            if len(self._answers) >= _REMEMBERED_CALLS:
                self._answers.clear()
            self._answers[key] = found
        return found

    @cached_property
    def _answers(self) -> dict[tuple[int | float, ...], frozenset[int]]:
        return {}
