"""What the names from outside a function stand for, and how to tell that one has been rebound."""

import ast
import builtins
import contextlib
import math
import sys
import types
from collections.abc import Callable, Collection, Iterator, Mapping
from types import CellType, ModuleType
from typing import NamedTuple

from tack.frontend.source.bytecode import FunctionNode
from tack.frontend.source.syntax import nodes_of

MISSING = object()


class Mentions(NamedTuple):
    """The names in a function's text. Dead code counts, so the compiler may read fewer."""

    outside: list[tuple[str, ...]]  # Dotted names that start with no local, each after its prefix.
    attributes: frozenset[str]  # Of anything.

    @classmethod
    def of(cls, tree: FunctionNode, own: Collection[str]) -> "Mentions":
        names = set(_dotted_names(tree.body, own))
        outside = sorted(name for name in names if name[0])
        return cls(outside, frozenset(name[-1] for name in names if len(name) > 1))


class Bindings:
    """One reading of a function's outside names, with each place that it looked in.

    `MISSING` stands for what was not there.
    """

    def __init__(self, function: Callable[..., object], enclosing: Mapping[str, object]) -> None:
        self._function, self._enclosing = function, enclosing
        self.found: dict[str, object] = {}  # By dotted name.
        self.entries: list[tuple[dict[str, object], str, object]] = []
        self.cells: list[tuple[CellType, object]] = []
        self.attributes: list[tuple[object, str, object]] = []

    def read(self, root: str, *attributes: str) -> None:
        """The name's prefix must have been read."""
        if not attributes:
            self.found[root] = self.lookup(root)
            return
        # Users' properties can raise anything. The compiler meets that again if it reads this name.
        with contextlib.suppress(Exception):
            holder = self.found[".".join([root, *attributes[:-1]])]
            self.found[".".join([root, *attributes])] = self._attribute(holder, attributes[-1])

    def lookup(self, name: str) -> object:
        """What Python would find for a name that is not a local."""
        function = self._function
        free = function.__code__.co_freevars
        if name in free:
            assert function.__closure__ is not None
            cell = function.__closure__[free.index(name)]
            self.cells.append((cell, _contents(cell)))
            return self.cells[-1][1]
        if name in self._enclosing:
            return self._enclosing[name]
        for names in (function.__globals__, vars(builtins)):
            if (found := self._entry(names, name)) is not MISSING:
                return found
        return MISSING

    def _entry(self, names: dict[str, object], name: str) -> object:
        found = names.get(name, MISSING)
        self.entries.append((names, name, found))
        # From Python 3.15, `lazy import` leaves a placeholder in the globals until its first use.
        if sys.version_info >= (3, 15) and isinstance(found, types.LazyImportType):
            return found.resolve()
        return found

    def _attribute(self, holder: object, name: str) -> object:
        found = getattr(holder, name)
        if type(holder) is ModuleType and vars(holder).get(name) is found:
            if holder is not math and holder.__name__.partition(".")[0] != "tack":
                self.entries.append((vars(holder), name, found))
        else:
            self.attributes.append((holder, name, found))
        return found

    def are_current(self) -> bool:
        for names, name, found in self.entries:
            if names.get(name, MISSING) is not found:
                return False
        try:
            for cell, found in self.cells:
                if _contents(cell) is not found:
                    return False
            for holder, name, found in self.attributes:
                if getattr(holder, name) is not found:
                    return False
        except Exception:
            return False
        return True


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # Not assigned yet.
        return MISSING


def _dotted_names(body: list[ast.stmt], own: Collection[str]) -> Iterator[tuple[str, ...]]:
    """One that starts with a local or an expression has "" there. Annotations see no locals."""
    for node in nodes_of(body):
        if isinstance(node, ast.AnnAssign):
            yield from _dotted_names([ast.Expr(node.annotation)], ())
        attributes: tuple[str, ...] = ()
        while isinstance(node, ast.Attribute):
            attributes, node = (node.attr, *attributes), node.value
        yield (node.id if isinstance(node, ast.Name) and node.id not in own else "", *attributes)
