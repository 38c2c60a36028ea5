"""Finding the text and the syntax tree of a Python function."""

import ast
import functools
import inspect
import os
import warnings
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from tack.frontend.source.bytecode import FunctionNode, Placed, compiles_to, functions_in
from tack.frontend.source.texts import Lines, texts_of
from tack.ir.diagnostics import Span

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep

# By the `id` of a code object, as equal ones can come from different texts. All that a factory
# makes share one, so a factory that has run goes on working after its file is edited.
_confirmed: dict[int, tuple[Lines, FunctionNode]] = {}


class Source:
    """The text that Python compiled a function from."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not isinstance(function, FunctionType) or function.__code__.co_name == "<lambda>":
            what = "a lambda" if isinstance(function, FunctionType) else repr(function)
            raise TypeError(f"Tack compiles functions written with `def`, not {what}")
        code = self._code = function.__code__
        self.file, self.name = code.co_filename, code.co_name
        self.is_library = str(function.__globals__.get("__name__")).startswith("tack.")
        # Outside its factories, the library decorates each function as soon as it has the text.
        self._is_sure = self.is_library and not code.co_flags & inspect.CO_NESTED
        # The version of Tack stands for its text. That of a formula's function is generated.
        self.is_fixed = self._is_sure and self.file.startswith(_PACKAGE)
        # They are read now, before the file can change further, and parsed only when needed.
        self._texts = [] if id(code) in _confirmed else texts_of(function)
        if not self._texts and id(code) not in _confirmed:
            raise self._missing()

    @functools.cached_property
    def _found(self) -> tuple[Lines, FunctionNode]:
        code = self._code
        if id(code) not in _confirmed:
            _confirmed[id(code)] = self._choose()
            weakref.finalize(code, _confirmed.pop, id(code), None).atexit = False
        self._texts = []
        return _confirmed[id(code)]

    def _choose(self) -> tuple[Lines, FunctionNode]:
        code = self._code
        if self.is_fixed and (node := _parse_alone(self._texts[0], code)) is not None:
            return self._texts[0], node
        with warnings.catch_warnings(action="ignore"):  # Python gave them at the import.
            for lines in self._texts:
                placed = _parse("".join(lines)).get((self.name, code.co_firstlineno))
                if placed is not None and (self._is_sure or compiles_to(placed, code)):
                    return lines, placed.node
        if self.file.startswith("<"):
            raise self._missing()
        raise RuntimeError(
            f"{self.file} does not have the text of '{self.name}' that Python is running, and Tack "
            "compiles from source: if its file was edited after import, reload the module or "
            "restart the program. An import hook must leave kernel code as it is"
        )

    @property
    def tree(self) -> FunctionNode:
        return self._found[1]

    @property
    def text(self) -> str:
        """The function's own lines, from `def` on."""
        lines, tree = self._found
        return "".join(lines[tree.lineno - 1 : tree.end_lineno])

    def span(self, node: ast.expr | ast.stmt | ast.arg, caller: Span | None = None) -> Span:
        text = self._found[0][node.lineno - 1].rstrip("\r\n")
        end = node.end_col_offset
        if end is None or node.end_lineno != node.lineno:
            end = len(text.encode())
        return Span(self.file, self.name, node.lineno, node.col_offset, end, text, caller)

    def _missing(self) -> RuntimeError:
        return RuntimeError(
            f"cannot read the source of '{self.name}' from {self.file}, and Tack compiles from "
            "source. Define it in a .py file, an IPython or Jupyter cell, or the REPL of Python "
            "3.13 or later, not with exec(); if its file was edited after import, reload the module"
        )


def _parse_alone(lines: Lines, code: CodeType) -> FunctionNode | None:
    """Most of a library's file is host code. This takes its layout to be the formatter's."""
    first = code.co_firstlineno - 1
    margin = " " * (len(lines[first]) - len(lines[first].lstrip()))
    end = max([line or 0 for _, _, line in code.co_lines()])
    while end < len(lines) and lines[end].startswith((f"{margin} ", "\n")):
        end += 1
    before = "\n" * (first - 1) + "class _:\n" if margin else "\n" * first
    try:
        node: ast.AST = ast.parse(before + "".join(lines[first:end])).body[0]
    except (SyntaxError, IndexError):
        return None
    node = node.body[0] if isinstance(node, ast.ClassDef) else node
    return node if isinstance(node, FunctionNode) and node.name == code.co_name else None


@functools.lru_cache(maxsize=16)
def _parse(text: str) -> dict[tuple[str, int], Placed]:
    """The whole file is parsed, so that lines and columns are the file's own."""
    try:
        return functions_in(text)
    except (SyntaxError, ValueError):  # The second is for a null byte.
        return {}
