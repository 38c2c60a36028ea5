"""An expression as it was written, before it meets a dataset."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

MOST_TERMS = 10_000
_SHOWN = 60  # Of the characters on each side of a fault.


class ExprError(ValueError):
    """A fault in an expression. `pos` is its column from 0, or None in a tree built in Python."""

    def __init__(self, message: str, pos: int | None = None) -> None:
        super().__init__(message)
        self.pos = pos


def error_at(text: str, pos: int | None, problem: str, kind: type = ExprError) -> ExprError:
    if pos is not None:
        start = max(pos - _SHOWN, 0)
        shown = "".join(x if x.isprintable() else " " for x in text[start : pos + _SHOWN])
        problem = f"{problem}\n    {shown}\n    {' ' * (pos - start)}^"
    error: ExprError = kind(problem, pos)
    return error


class Term:
    """An operator or a function with its `args`, or a leaf with a `value`. It never changes.

    The leaves are a "number", the "name" of a field, and a "given" `Field`. Terms may be shared,
    and `size` counts each at every use. Nothing that walks them recurses, as a long sum is deep.
    """

    __slots__ = ("args", "op", "pos", "size", "text", "value")

    def __init__(
        self,
        op: str,
        args: Iterable["Term"] = (),
        value: Any = None,
        text: str = "",
        pos: int | None = None,
    ) -> None:
        self.op, self.args, self.value, self.text, self.pos = op, tuple(args), value, text, pos
        self.size: int = 1 + sum(arg.size for arg in self.args)
        if self.size > MOST_TERMS:
            raise self.error(
                f"written out, the expression has more than {MOST_TERMS:,} terms: "
                "evaluate a part of it first"
            )

    def error(self, problem: str, kind: type = ExprError) -> ExprError:
        return error_at(self.text, self.pos, problem, kind)

    def replaced_by(self, op: str, args: Iterable["Term"] = (), value: Any = None) -> "Term":
        """Another term, whose errors point to the same place."""
        return Term(op, args, value, self.text, self.pos)

    def __str__(self) -> str:
        texts: dict[Term, str] = {}
        for term in in_order([self]):
            args = [texts[arg] for arg in term.args]
            if term.op in ("number", "name", "given"):
                texts[term] = term.value if isinstance(term.value, str) else repr(term.value)
            elif term.op.isidentifier():
                texts[term] = f"{term.op}({', '.join(args)})"
            else:
                texts[term] = f"({args[0]} {term.op} {args[1]})"
        return texts[self]


def in_order(roots: Iterable[Term], opaque: Collection[str] = ()) -> list[Term]:
    """Each term once, after its arguments. Those of the operations in `opaque` are left out."""
    found: dict[Term, None] = {}
    pending = [(root, False) for root in roots][::-1]
    while pending:
        term, is_ready = pending.pop()
        if is_ready or term.op in opaque:
            found[term] = None
        elif term not in found:
            pending += [(term, True), *((arg, False) for arg in reversed(term.args))]
    return list(found)


def with_leaves(root: Term, replace: Callable[[Term], Term]) -> Term:
    new: dict[Term, Term] = {}
    for term in in_order([root]):
        args = [new[arg] for arg in term.args]
        new[term] = term.replaced_by(term.op, args, term.value) if args else replace(term)
    return new[root]


def leaves(root: Term, op: str) -> list[Any]:
    return [term.value for term in in_order([root]) if term.op == op]


def as_rows(root: Term) -> list[tuple[Any, ...]]:
    """The form that pickles hold, in which an argument is the number of an earlier row."""
    places = {term: place for place, term in enumerate(in_order([root]))}
    return [(x.op, [places[arg] for arg in x.args], x.value, x.text, x.pos) for x in places]


def from_rows(rows: list[tuple[Any, ...]]) -> Term:
    terms: list[Term] = []
    for op, places, *rest in rows:
        terms.append(Term(op, [terms[place] for place in places], *rest))
    return terms[-1]
