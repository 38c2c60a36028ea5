"""Finding the text and the syntax tree of a Python function."""

import ast
import functools
import linecache
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any

from tack.ir.diagnostics import Span

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef


class Source:
    """A function's file as it was when the function was decorated."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not isinstance(function, FunctionType) or function.__code__.co_name == "<lambda>":
            what = "a lambda" if isinstance(function, FunctionType) else repr(function)
            raise TypeError(f"Tack compiles functions written with `def`, not {what}")
        code = function.__code__
        self.file, self.name, self._first_line = code.co_filename, code.co_name, code.co_firstlineno
        self._parameter_count = code.co_argcount + code.co_kwonlyargcount
        linecache.checkcache(self.file)
        self._lines = linecache.getlines(self.file, function.__globals__)
        if len(self._lines) < self._first_line:
            raise self._missing()

    @functools.cached_property
    def tree(self) -> FunctionNode:
        try:
            tree = _functions_in("".join(self._lines))[self.name, self._first_line]
        except (SyntaxError, KeyError):
            raise self._missing() from None
        parameters = [*tree.args.posonlyargs, *tree.args.args, *tree.args.kwonlyargs]
        if len(parameters) != self._parameter_count:
            raise self._missing()
        return tree

    @property
    def text(self) -> str:
        """The function's own lines, from `def` on."""
        return "".join(self._lines[self.tree.lineno - 1 : self.tree.end_lineno])

    def span(self, node: ast.expr | ast.stmt | ast.arg, caller: Span | None = None) -> Span:
        text = self._lines[node.lineno - 1].rstrip("\r\n")
        end = node.end_col_offset
        if end is None or node.end_lineno != node.lineno:
            end = len(text.encode())
        return Span(self.file, self.name, node.lineno, node.col_offset, end, text, caller)

    def _missing(self) -> RuntimeError:
        return RuntimeError(
            f"cannot read the source of '{self.name}' from {self.file}, and Tack compiles from "
            "source. Define it in a .py file or an IPython or Jupyter cell, not with exec(), "
            "`python -c` or the plain REPL; if its file was edited after import, reload the module"
        )


@functools.lru_cache(maxsize=16)
def _functions_in(text: str) -> dict[tuple[str, int], FunctionNode]:
    """The whole file is parsed, so that lines and columns are the file's own."""
    found = {}
    with warnings.catch_warnings(action="ignore"):  # Python gave them at the import.
        pending: list[ast.AST] = [ast.parse(text)]
    while pending:
        node = pending.pop()
        if isinstance(node, FunctionNode):
            first_line = min(part.lineno for part in (node, *node.decorator_list))
            found[node.name, first_line] = node
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            pending.extend(getattr(node, field, ()))
    return found
