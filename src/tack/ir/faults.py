"""What a failed check means, and the exception that tells the user."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from tack.ir.diagnostics import RaceError, Span, render
from tack.ir.texts import format_words
from tack.ir.types import ScalarType


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Fault:
    """One thing that can go wrong at one place in the source.

    For an `index`, a `row` or a `component`, the `subject` says what the index counts. For an
    `unset` local, or a function with `no result`, it is that one's name. For a `value` that does
    not fit, it is the problem, with `{}` in place of the value. For a `race` it names the array.
    For an `assertion` it is the message, with a field for a number of the type `shown`, if any.
    """

    kind: Literal["index", "row", "component", "unset", "no result", "value", "race", "assertion"]
    subject: str
    span: Span
    hint: str = ""  # For the kinds that are no index.
    lowest: int = 0  # A `value` is checked by its distance from this, modulo 2**64.
    is_unsigned: bool = False
    shown: ScalarType | None = None

    def exception(self, kernel: str, index: int, extent: int, consequence: str) -> Exception:
        """For a `Check` that failed with these operands."""
        kind: type[Exception]
        hint = self.hint
        match self.kind:
            case "unset":
                kind, problem = UnboundLocalError, f"'{self.subject}' is read before it has a value"
            case "no result":
                kind, problem = TypeError, f"{self.subject}() ended without returning a value"
            case "value":
                value = _signed(index + self.lowest)
                problem = self.subject.format(value % 2**64 if self.is_unsigned else value)
                kind = ValueError
            case "assertion":
                kind, (problem, hint) = AssertionError, self.failed_assertion(index)
            case "race":
                problem = f"a race on {self.subject}: two iterations of the parallel loop both "
                problem += "read an element and write it here, so the outputs are incomplete"
                kind = RaceError
            case _:
                kind, (problem, hint) = IndexError, self._outside(index, extent, consequence)
        return kind(render(self.span, f"in kernel '{kernel}', {problem}", hint))

    def failed_assertion(self, word: int) -> tuple[str, str]:
        """The problem and the hint. `word` has the bits of the number that is `shown`."""
        message = format_words(self.subject, [self.shown] if self.shown else [], [word])
        return (
            f"an assertion failed: {message or self.span.excerpt}",
            "python -O removes assertions",
        )

    def _outside(self, index: int, extent: int, consequence: str) -> tuple[str, str]:
        """The problem with an index, and the hint."""
        lowest, hint = 0, consequence
        if self.kind == "component":  # Its check is shifted, to let in the negative indices.
            lowest = -(extent // 2)
            index, extent = _signed(index + lowest), extent + lowest
        elif -extent <= index < 0:
            hint += ". Array indices do not wrap: write len(a) - k, or (i - k) % len(a)"
        if self.kind == "row" and index >= extent:
            hint += ". This picks a row; for the element k in row-major order, write a.flat[k]"
        problem = f"index {index} is outside [{lowest}, {extent}) {self.subject}"
        return f"{self.span.excerpt}: {problem}", hint


def _signed(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


class FaultRecord(IntEnum):
    """The u32 words in which running code describes the first check that failed."""

    IS_TAKEN = 0
    KERNEL = 1  # On a GPU, whose one record serves every kernel.
    SITE = 2
    INDEX = 3  # This and the next are two words each, the low one first.
    EXTENT = 5
    SIZE = 8
