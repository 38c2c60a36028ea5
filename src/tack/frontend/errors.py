"""How the parts of the front end refuse a program."""

from tack.ir.diagnostics import Diagnostic, Span, UnsupportedSyntaxError

IN_ORDER = "run in order with @tack.kernel(parallel=False)"  # The last resort of many hints.


class Misuse(Exception):
    """A refusal that does not know its place yet. The evaluator adds the span."""

    def __init__(self, kind: type[Exception], problem: str, hint: str) -> None:
        super().__init__(problem)
        self.kind, self.problem, self.hint = kind, problem, hint

    def at(self, span: Span) -> Diagnostic:
        return Diagnostic(self.kind, span, self.problem, self.hint)


class NoSuchMember(Misuse):
    """Kernel code read an attribute that a device object lacks."""

    def __init__(self, name: str, problem: str, hint: str) -> None:
        super().__init__(ValueError, problem, hint)
        self.name = name

    def at(self, span: Span) -> Diagnostic:
        diagnostic = super().at(span)
        diagnostic.missing_member = self.name
        return diagnostic


class Untyped(Diagnostic):
    """A read of something with no type yet: a later assignment, or another error, explains it."""


class LimitExceeded(Diagnostic):
    """Ends the compilation at once, where other errors wait for the types to settle."""


def unsupported(problem: str, hint: str) -> Misuse:
    return Misuse(UnsupportedSyntaxError, problem, hint)


def mistyped(problem: str, hint: str) -> Misuse:
    return Misuse(TypeError, problem, hint)


def reduction_hint(name: str, *, in_parts: bool) -> str:
    """How a parallel loop can change an outer local. `in_parts` if it assigns to components."""
    if in_parts:
        forms = f"as a whole, as in `{name} += [x, y, z]` or `{name} += a[i]`"
    else:
        forms = (
            f"only as `{name} += x`, `{name} = min({name}, x)` or `{name} = max({name}, x)` "
            f"(for a flag, `{name} = max({name}, 1)`)"
        )
    return f"set it before the loop, update it {forms}, and read it only after the loop"


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count} {noun if count == 1 else nouns or noun + 's'}"
