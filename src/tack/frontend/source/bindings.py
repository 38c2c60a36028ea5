"""What the names from outside a function stand for, and how to tell that one has been rebound."""

import ast
import builtins
import contextlib
import math
import sys
import types
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import CellType, ModuleType, NoneType
from typing import NamedTuple

from tack.frontend.constants import ArrayConstant, is_named_float
from tack.frontend.source.bytecode import FunctionNode
from tack.frontend.source.outer import MISSING as MISSING, Key, Outer, follow, is_data, path_of
from tack.frontend.source.syntax import nodes_of
from tack.ir.types import ScalarType

# Kernel code has its own meaning for the attributes of these.
_COMPILED_IN = (int, float, ArrayConstant, ScalarType)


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

    `MISSING` stands for what was not there, and an `Outer` for a value that each call reads.
    """

    def __init__(self, function: Callable[..., object], enclosing: Mapping[str, object]) -> None:
        self._function, self._enclosing = function, enclosing
        self.found: dict[str, object] = {}  # By dotted name.
        self.entries: list[tuple[dict[str, object], str, object]] = []
        self.cells: list[tuple[CellType, object]] = []
        self.attributes: list[tuple[object, str, object]] = []
        self.outer: list[Outer] = []

    def read(self, names: Sequence[tuple[str, ...]], *, finds_outer: bool) -> None:
        """Each name comes after its prefix."""
        passed = self._find_outer(names) if finds_outer else {}
        for name in names:
            path = path_of(*name)
            if name in passed:
                self.found[path] = passed[name]
            elif len(name) == 1:
                self.found[path] = self.lookup(path)
            elif not isinstance(holder := self.found.get(path_of(*name[:-1])), (Outer, NoneType)):
                # Users' properties can raise anything. The compiler meets that again if it reads
                # this name.
                with contextlib.suppress(Exception):
                    self.found[path] = self._attribute(holder, name[-1])

    def _find_outer(self, names: Sequence[tuple[str, ...]]) -> dict[tuple[str, ...], object]:
        """The outer values, and the objects that do nothing but hold some."""
        passed: dict[tuple[str, ...], object] = {}
        holders: dict[tuple[str, ...], object] = {}
        for name in names:
            if (len(name) > 1 and name[:-1] not in holders) or not (home := self._home(name[0])):
                continue
            value = (outer := Outer(home, name, path_of(*name))).read()
            if is_data(value) and not is_named_float(value):
                passed[name] = outer
                self.outer.append(outer)
            elif not isinstance(value, _COMPILED_IN):
                holders[name] = value
        for name in reversed(holders if passed else {}):
            inner = [each in passed for each in names if each[:-1] == name]
            value = holders[name]
            if inner and all(inner) and not (callable(value) or isinstance(value, ModuleType)):
                passed[name] = Holder(isinstance(value, dict))
        return passed

    def _home(self, name: str) -> dict[str, object] | CellType | None:
        function = self._function
        if name in (free := function.__code__.co_freevars):
            assert function.__closure__ is not None
            return function.__closure__[free.index(name)]
        return None if name in self._enclosing else function.__globals__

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
        found = follow(holder, name)
        if type(name) is Key:
            assert isinstance(holder, dict)  # Or `follow` would have raised.
            self.entries.append((holder, str(name), found))
        elif type(holder) is ModuleType and vars(holder).get(name) is found:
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
        return not self.outer or all(is_data(each.read()) for each in self.outer)


class Holder:
    """Stands for an object or a dict of which only outer values are read. It may be replaced."""

    def __init__(self, is_dict: bool) -> None:
        self.is_dict = is_dict

    def __repr__(self) -> str:
        return "dict" if self.is_dict else "object"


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
        while isinstance(node, (ast.Attribute, ast.Subscript)):
            if isinstance(node, ast.Attribute):
                step = node.attr
            elif isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str):
                step = Key(node.slice.value)
            else:
                break
            attributes, node = (step, *attributes), node.value
        yield (node.id if isinstance(node, ast.Name) and node.id not in own else "", *attributes)
