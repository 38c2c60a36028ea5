"""Everything outside Tack that a kernel's IR can depend on, found without compiling it.

That is the text of each function that it can reach, and what each dotted name in those functions
stands for now. Dead code counts too, so this may be more than the compiler reads, never less.
"""

import ast
import math
import numbers
from collections.abc import Collection, Iterator, Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType

from tack.frontend import signature as specs
from tack.frontend.constants import ArrayConstant, FloatConstant, IntConstant
from tack.frontend.definition import MISSING, REMEMBERED, Definition, DeviceFunction, Record
from tack.frontend.syntax import nodes_of
from tack.ir.types import ScalarType


class Fingerprint:
    def __init__(
        self,
        kernel: Definition,
        signature: Sequence[specs.Spec],
        record: Record,
    ) -> None:
        """`record` has the names that the kernel has already read, which rebinding leaves alone."""
        self._record = record
        self._read: list[tuple[Definition, str, object]] = []
        self._numbers: dict[Definition, int] = {kernel: 0}
        self._pending = [kernel]
        self._classes: dict[type, str] = {}
        self._facts: list[str] = []
        shapes = [self._spec(spec) for spec in signature]
        self.identity = repr((kernel.source.file, kernel.function.__qualname__, shapes))
        while self._pending:
            self._function(self._pending.pop())
        self.content = "\n".join(self._facts)

    def commit(self) -> None:
        """Fix what the names mean for the kernel's later variants, cached or compiled."""
        for definition, path, found in self._read:
            self._record.remember(definition, path, found)

    def _spec(self, spec: specs.Spec) -> str:
        match spec:
            case specs.ObjectSpec():
                self._class(spec.cls())
                members = [f"{name!r}: {self._spec(member)}" for name, member in spec.members]
                return f"{{{', '.join(members)}}}"  # A `repr` of these would double at each level.
            case specs.TupleSpec():
                return f"({', '.join(map(self._spec, spec.items))})"
            case specs.KnownSpec():
                self._facts.append(self._describe(spec.value()))
                return "known"
            case specs.ConstantSpec() | specs.TableSpec():
                self._facts.append(repr(spec))
                return "constant"
        return repr(spec)

    def _class(self, cls: type | None) -> None:
        assert cls is not None  # The call's arguments hold it.
        if cls not in self._classes:
            attributes = {k: v for base in reversed(cls.__mro__) for k, v in vars(base).items()}
            methods = [
                (name, type(member).__name__, self._describe(function))
                for name, member in attributes.items()
                if isinstance(function := _unwrapped(member), DeviceFunction)
            ]
            self._classes[cls] = repr((methods, attributes.get("__tack_iterate__")))
        self._facts.append(self._classes[cls])

    def _function(self, definition: Definition) -> None:
        source, code = definition.source, definition.function.__code__
        defaults = [parameter.default for parameter in definition.signature.parameters.values()]
        self._facts += [source.file, str(source.tree.lineno), source.text]
        if not definition.is_kernel:  # A kernel's defaults are arguments.
            self._facts.append(self._describe(defaults))
        own = {*code.co_varnames, *code.co_cellvars}
        for root, *attributes in sorted(set(_dotted_names(source.tree.body, own))):
            path, found = root, self._pinned(definition, root, definition.lookup(root))
            self._facts.append(f"{path} {self._describe(found)}")
            for attribute in attributes:
                path = f"{path}.{attribute}"
                found = self._pinned(definition, path, getattr(found, attribute, MISSING))
                self._facts.append(f"{path} {self._describe(found)}")

    def _pinned(self, definition: Definition, path: str, found: object) -> object:
        found = self._record.recall(definition, path, found)
        if isinstance(found, REMEMBERED):
            self._read.append((definition, path, found))
        return found

    def _describe(self, value: object) -> str:
        match value:
            case DeviceFunction():
                definition = value._definition
                if definition not in self._numbers:
                    self._numbers[definition] = len(self._numbers)
                    self._pending.append(definition)
                return f"function {self._numbers[definition]}"
            case IntConstant() | FloatConstant():
                return f"constant {value.real!r} {value.dtype}"
            case ArrayConstant():
                return f"table {value.shape} {value.dtype} {value.components}"
            case tuple() | list():
                return f"[{', '.join([self._describe(item) for item in value])}]"
            case float():
                is_from_math = any(value is each for each in vars(math).values())
                return f"{type(value).__name__} {float(value)!r} {is_from_math}"
            case numbers.Integral():
                return str(int(value))
            case numbers.Real():
                return repr(float(value))
            case ScalarType():
                return repr(value)
            case ModuleType():
                return f"module {value.__name__}"
            case FunctionType() | BuiltinFunctionType() | type():
                return f"{type(value).__name__} {value.__module__} {value.__qualname__}"
        # Kernel code can use nothing else, except for its attributes.
        return "missing" if value is MISSING else type(value).__name__


def _unwrapped(member: object) -> object:
    return member.__func__ if isinstance(member, (staticmethod, classmethod)) else member


def _dotted_names(body: list[ast.stmt], own: Collection[str]) -> Iterator[tuple[str, ...]]:
    """Those that do not start with a local. An annotation never sees the locals."""
    for node in nodes_of(body):
        if isinstance(node, ast.AnnAssign):
            yield from _dotted_names([ast.Expr(node.annotation)], ())
        attributes: tuple[str, ...] = ()
        while isinstance(node, ast.Attribute):
            attributes, node = (node.attr, *attributes), node.value
        if isinstance(node, ast.Name) and node.id not in own:
            yield (node.id, *attributes)
