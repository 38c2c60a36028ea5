"""Source positions, and errors that point at them."""

import unicodedata
from dataclasses import dataclass


class UnsupportedSyntaxError(NotImplementedError):
    """A kernel or device function uses Python that the kernel language does not have."""


class RaceError(RuntimeError):
    """Two iterations of a parallel loop reach one element, and at least one of them writes it."""


class InternalError(RuntimeError):
    """A broken compiler invariant: the fault is Tack's, not the kernel's."""

    def __str__(self) -> str:
        return f"this is a bug in Tack, please report it: {super().__str__()}"


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of one source line, and the chain of inlined calls that reached it."""

    file: str
    function: str
    line: int  # In the file, not in the function.
    start: int  # UTF-8 byte offsets, as `ast` gives them.
    end: int
    text: str  # Kept, because the file may change after import.
    caller: "Span | None" = None

    @property
    def before(self) -> str:
        return self.text.encode()[: self.start].decode(errors="replace")

    @property
    def excerpt(self) -> str:
        return self.text.encode()[self.start : self.end].decode(errors="replace")


NOWHERE = Span("<generated>", "", 0, 0, 0, "")


class Diagnostic(Exception):
    """A fault in the user's kernel. It leaves the compiler as an exception of type `kind`."""

    missing_member: str | None = None  # The attribute that a device object lacked, if one did.

    def __init__(self, kind: type[Exception], span: Span, problem: str, hint: str) -> None:
        super().__init__(problem)
        self.kind, self.span, self.problem, self.hint = kind, span, problem, hint

    def to_exception(self) -> Exception:
        error = self.kind(render(self.span, self.problem, self.hint))
        if self.missing_member is not None:
            vars(error).update(_missing_member=(self.missing_member, self.span))
        return error


def missing_member(error: Exception) -> tuple[str, Span] | None:
    """If a kernel was refused for reading an attribute that an object lacks: which, and where.

    A library that makes the object can then supply the attribute, or explain its absence.
    """
    found: tuple[str, Span] | None = vars(error).get("_missing_member")
    return found


def render(span: Span, problem: str, hint: str) -> str:
    """Where, what, the line with a caret under it, the inlined calls, and what to do."""
    # Tabs are copied so that the caret lines up at any tab width.
    indent = "".join(c if c == "\t" else " " * _width(c) for c in span.before)
    carets = "^" * max(1, sum(map(_width, span.excerpt)))
    lines = [f"{span.file}:{span.line}: {problem}", span.text, indent + carets]
    lines.append(f"in {span.function}, line {span.line}, column {len(span.before) + 1}")
    caller = span.caller
    while caller is not None:
        lines.append(f"called from {caller.file}:{caller.line} in {caller.function}")
        caller = caller.caller
    return "\n".join([*lines, f"hint: {hint}"])


def _width(character: str) -> int:
    if unicodedata.combining(character):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1
