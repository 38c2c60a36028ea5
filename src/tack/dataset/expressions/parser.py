"""From the text of an expression to its terms, with the grammar of vtkArrayCalculator."""

import re
from typing import Any, NamedTuple

from tack.dataset.expressions.functions import FUNCTIONS, check_arity
from tack.dataset.expressions.terms import ExprError, Term, error_at

MOST_CHARACTERS, MOST_DEPTH = 20_000, 200

_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<name>[^\W\d]\w*) | (?P<quoted>"[^"]*")
    | (?P<symbol><= | >= | == | != | <> | && | \|\| | \*\* | \S)""",
    re.VERBOSE,
)
_SPELLINGS = {"=": "==", "<>": "!=", "&": "and", "&&": "and", "|": "or", "||": "or"}
# From the loosest. All comparisons are one level, and a sign binds less tightly than a power.
_LEVELS = "?", "or nor xor xnor", "and nand", "< <= > >= == !=", "+ -", "* / %", "sign", "^"
_BINDING = {op: level for level, ops in enumerate(_LEVELS) for op in ops.split()}
_SIGN = _BINDING.pop("sign")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_COMPLEX = "real", "imag", "arg", "conj", "phase"
_HINTS = {
    "**": ": write a power as a^b",
    ".": ": write dot(a, b) for a scalar product, and v[0] or v_X for a component",
    '"': ": the quote is not closed",
    "'": ": a name goes in double quotes",
}


class _Token(NamedTuple):
    kind: str
    text: str
    pos: int


def parse(text: str) -> Term:
    if len(text) > MOST_CHARACTERS:
        problem = f"the expression is longer than the limit of {MOST_CHARACTERS:,} characters"
        raise error_at(text, MOST_CHARACTERS, problem)
    parser = _Parser(text)
    term = parser.expression(0, 0)
    parser.expect("")
    return term


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._place = text, 0
        self._tokens = [_Token(str(x.lastgroup), x[0], x.start()) for x in _TOKEN.finditer(text)]
        self._tokens.append(_Token("end", "", len(text)))

    @property
    def _next(self) -> _Token:
        return self._tokens[self._place]

    def _accept(self, text: str) -> bool:
        is_there = self._next.text == text
        self._place += is_there
        return is_there

    def expect(self, text: str) -> None:
        if not self._accept(text):
            raise self._unexpected(repr(text) if text else "an operator")

    def _error(self, token: _Token, problem: str) -> ExprError:
        return error_at(self._text, token.pos, problem)

    def _unexpected(self, wanted: str) -> ExprError:
        text = self._next.text
        found = repr(text[:40]) if text else "the end"
        return self._error(self._next, f"expected {wanted}, not {found}{_HINTS.get(text, '')}")

    def _term(self, token: _Token, op: str, *args: Term, value: Any = None) -> Term:
        return Term(op, args, value, self._text, token.pos)

    def expression(self, least_binding: int, depth: int) -> Term:
        if depth > MOST_DEPTH:
            problem = f"the expression nests deeper than the limit of {MOST_DEPTH}"
            raise self._error(self._next, problem)
        left = self._operand(depth + 1)
        while True:
            token = self._next
            op = _SPELLINGS.get(token.text, token.text)
            is_implied = op not in _BINDING and self._implies_product()
            op = "*" if is_implied else op
            if _BINDING.get(op, -1) < least_binding:
                return left
            self._place += not is_implied
            if op == "?":
                then = self.expression(0, depth + 1)
                self.expect(":")
                left = self._term(token, "if", left, then, self.expression(0, depth + 1))
            else:
                right = self.expression(_SIGN if op == "^" else _BINDING[op] + 1, depth + 1)
                left = self._term(token, op, left, right)

    def _implies_product(self) -> bool:
        """As in `2a`, `2(a + b)`, `a(b + c)` and `(a + b)c`."""
        last, token = self._tokens[self._place - 1], self._next
        if token.kind in ("name", "quoted"):
            return last.kind == "number" or last.text == ")"
        return token.text == "("

    def _operand(self, depth: int) -> Term:
        token = self._next
        if token.kind in ("symbol", "end") and token.text not in ("-", "+", "!", *_CLOSERS):
            raise self._unexpected("a number, a name or a bracket")
        self._place += 1
        if token.text in ("-", "+", "!"):
            term = self.expression(_SIGN, depth)
            op = {"-": "negative", "!": "not"}.get(token.text)
            return term if op is None else self._term(token, op, term)
        if token.kind == "number":
            if self._next.text == "[":
                raise self._error(self._next, "units are not supported: convert with a factor")
            return self._term(token, "number", value=float(token.text))
        if token.text == "{":
            term = self._term(token, "vector", *self._items("}", depth))
        elif token.text in _CLOSERS:
            term = self.expression(0, depth)
            self.expect(_CLOSERS[token.text])
        elif token.kind == "name" and self._next.text == "(" and self._is_function(token):
            self._place += 1
            term = self._term(token, token.text, *self._items(")", depth))
            check_arity(term)
        else:
            term = self._term(token, "name", value=token.text.strip('"'))
        while (bracket := self._next).text == "[":
            self._place += 1
            term = indexed(term, self._items("]", depth), self._text, bracket.pos)
        return term

    def _items(self, closer: str, depth: int) -> list[Term]:
        items = [self.expression(0, depth)]
        while self._accept(","):
            items.append(self.expression(0, depth))
        self.expect(closer)
        return items

    def _is_function(self, name: _Token) -> bool:
        """Any other name before a bracket is a factor, unless the bracket holds a list."""
        if name.text in FUNCTIONS:
            return True
        if name.text in _COMPLEX:
            raise self._error(name, f"complex fields are not supported, and so no {name.text}()")
        level = 0
        for place in range(self._place, len(self._tokens)):
            text = self._tokens[place].text
            level += (text in _CLOSERS) - (text in (")", "]", "}"))
            if level == 0:
                break
            if level == 1 and text == ",":
                raise self._error(name, f"there is no function {name.text!r}")
        return False


def indexed(term: Term, indices: list[Term], text: str = "", pos: int | None = None) -> Term:
    """`m[i][j]` is `m[i, j]`, since `m[i]` alone counts a tensor's components row after row."""
    owner = term.args if term.op == "component" else (term,)
    result = Term("component", [*owner, *indices], None, text, pos)
    check_arity(result)
    return result
