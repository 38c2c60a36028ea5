"""What a failed check means, and the exception that tells the user."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from tack.ir.diagnostics import Span, render


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Fault:
    """One thing that can go wrong at one place in the source.

    For an `index`, a `row` or a `component`, the `subject` says what the index counts. For an
    `unset` local, or a function with `no result`, it is that one's name.
    """

    kind: Literal["index", "row", "component", "unset", "no result"]
    subject: str
    span: Span

    def exception(self, kernel: str, index: int, extent: int, consequence: str) -> Exception:
        """For a `Check` that failed with these operands."""
        kind: type[Exception] = IndexError
        lowest, hint = 0, consequence
        if self.kind == "component":  # Its check is shifted, to let in the negative indices.
            lowest = -(extent // 2)
            index, extent = (index + lowest + 2**63) % 2**64 - 2**63, extent + lowest
        elif -extent <= index < 0:
            hint += ". Array indices do not wrap: write len(a) - k, or (i - k) % len(a)"
        problem = f"index {index} is outside [{lowest}, {extent}) {self.subject}"
        problem = f"{self.span.excerpt}: {problem}"
        if self.kind == "row" and index >= extent:
            hint += ". This picks a row; for the element k in row-major order, write a.flat[k]"
        elif self.kind == "unset":
            kind, problem = UnboundLocalError, f"'{self.subject}' is read before it has a value"
            hint = "give it one before the branch or loop that may skip its assignment"
        elif self.kind == "no result":
            kind, problem = TypeError, f"{self.subject}() ended without returning a value"
            hint = "end each of its paths with `return`"
        return kind(render(self.span, f"in kernel '{kernel}', {problem}", hint))


class FaultRecord(IntEnum):
    """The u32 words in which running code describes the first check that failed."""

    IS_TAKEN = 0
    KERNEL = 1  # On a GPU, whose one record serves every kernel.
    SITE = 2
    INDEX = 3  # This and the next are two words each, the low one first.
    EXTENT = 5
    SIZE = 8
