"""Everything outside Tack that a kernel's IR can depend on, found without compiling it.

That is the text of each function that it can reach, and what each dotted name in those functions
stands for now. Dead code counts too, so this may be more than the compiler reads, never less.
"""

import numbers
import sys
import weakref
from collections.abc import Sequence
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from tack.frontend import signature as specs
from tack.frontend.annotations import parameter_types
from tack.frontend.constants import ArrayConstant, FloatConstant, IntConstant, is_named_float
from tack.frontend.source.bindings import Holder
from tack.frontend.source.definition import MISSING, Definition, DeviceFunction
from tack.frontend.source.outer import STRUCT_MARK, Outer, is_shaped_type
from tack.ir.types import ScalarType
from tack.runtime.reads import Reads

if TYPE_CHECKING:
    from tack.frontend.structs import StructType

_ITERATED = "__tack_iterate__"


class Fingerprint:
    def __init__(self, kernel: Definition, signature: Sequence[specs.Spec]) -> None:
        self.reads = Reads()
        self._numbers: dict[Definition, int] = {kernel: 0}
        self._pending = [kernel]
        self._classes: dict[type, int] = {}
        self._unmentioned: list[
            tuple[type, str, object]
        ] = []  # Methods, as their classes hold them.
        self._structs: dict[StructType, int] = {}
        self._places = {
            spec.place: k for k, spec in enumerate(signature) if isinstance(spec, specs.HiddenSpec)
        }
        self._facts = ["no assertions"] if sys.flags.optimize else []
        shapes = [self._spec(spec) for spec in signature]
        self.identity = repr((kernel.source.file, kernel.function.__qualname__, shapes))
        while self._pending:
            self._function(self._pending.pop())
            if not self._pending:
                self._reach_methods()
        self.content = "\n".join(self._facts)

    def _spec(self, spec: specs.Spec | specs.RefusedSpec) -> str:
        match spec:
            case specs.ObjectSpec():
                self._class(spec.cls())
                members = [f"{name!r}: {self._spec(member)}" for name, member in spec.members]
                return f"{{{', '.join(members)}}}"  # A `repr` of these would double at each level.
            case specs.TupleSpec():
                return f"{spec.meaning}({', '.join(map(self._spec, spec.items))})"
            case specs.StructSpec():
                return self._struct(spec.type)
            case specs.StructArraySpec():
                return f"{self._struct(spec.type)} {spec.memory!r} {spec.is_lent_struct}"
            case specs.HiddenSpec(spec=specs.RefusedSpec()):
                return f"{spec.name} refused"
            case specs.HiddenSpec():
                member = spec.place if isinstance(spec.place, specs.Member) else ""
                return f"{spec.name}{member}={self._spec(spec.spec)}"
            case specs.KnownSpec():
                self._facts.append(self._describe(spec.value()))
                return "known"
            case specs.ConstantSpec() | specs.TableSpec():
                self._facts.append(repr(spec))
                return "constant"
        return repr(spec)

    def _struct(self, struct: "StructType") -> str:
        if struct not in self._structs:
            self._structs[struct] = len(self._structs)
            self.reads.structs.append(weakref.ref(struct))
            self._facts.append(f"{struct.identity} {struct.defaults}")
            for name, type, shape, offset in struct.fields.values():
                kind = repr(type) if isinstance(type, ScalarType) else self._struct(type)
                self._facts.append(f"{name!r} {kind} {shape} {offset}")
            if (cls := struct.cls) is not None:
                self._class(cls)
                for name, value in struct.constants().items():
                    self._facts.append(f"{name} {self._describe_default(value)}")
                    self.reads.add_member(cls, name, value)
        return f"struct {self._structs[struct]}"

    def _class(self, cls: type | None) -> None:
        assert cls is not None  # The call's arguments hold it.
        if cls not in self._classes:
            self._classes[cls] = len(self._classes)
            attributes = {k: v for base in reversed(cls.__mro__) for k, v in vars(base).items()}
            self._unmentioned += [
                (cls, name, member)
                for name, member in attributes.items()
                if isinstance(_unwrapped(member), DeviceFunction)
            ]
            if _ITERATED in attributes:
                self._facts.append(repr(attributes[_ITERATED]))
                self.reads.add_member(cls, _ITERATED, attributes[_ITERATED])
        self._facts.append(f"class {self._classes[cls]}")

    def _reach_methods(self) -> None:
        """Those that a function reached so far names, and those that syntax may call."""
        methods, self._unmentioned = self._unmentioned, []
        for cls, name, member in methods:
            if name in self.reads.attributes or name.startswith("__"):
                function = self._describe(_unwrapped(member))
                self._facts.append(
                    f"{self._classes[cls]} {name} {type(member).__name__} {function}"
                )
                self.reads.add_member(cls, name, _unwrapped(member))
            else:
                self._unmentioned.append((cls, name, member))

    def _function(self, definition: Definition) -> None:
        source = definition.source
        if source.is_fixed:
            self._fixed_function(definition.function)
            return
        try:
            self._facts += [source.file, str(source.tree.lineno), source.text]
        except RuntimeError:  # The compiler raises it too, unless only dead code calls this.
            self._facts.append("no source")
            return
        if not definition.is_kernel:  # A kernel's defaults and annotations are in its signature.
            parameters = definition.signature.parameters.values()
            self._facts.append(self._describe_default([each.default for each in parameters]))
            self._facts.append(repr(parameter_types(definition)))
        bindings = definition.bind()
        self._facts += [f"{path} {self._describe(found)}" for path, found in bindings.found.items()]
        self.reads.attributes |= definition.mentions.attributes
        if not definition.is_library:
            self.reads.add_function(bindings)

    def _fixed_function(self, function: Any) -> None:
        """One of Tack's own, which need not be parsed: its bytecode has all the names in it."""
        code, found = function.__code__, function.__globals__
        names = _names_in(code)
        self.reads.attributes.update(names)
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        self._facts += [code.co_filename, code.co_qualname, self._describe_default(defaults)]
        values = {id(found[name]): found[name] for name in names if name in found}
        pending = list(values.values())
        for value in pending:
            self._facts.append(self._describe(value))
            if isinstance(value, (ModuleType, type)):  # Any of the names may be its attribute.
                look_up = (
                    vars(value).get if isinstance(value, ModuleType) else partial(getattr, value)
                )
                members = [look_up(name, MISSING) for name in names]
                new = {id(each): each for each in members if id(each) not in values}
                values |= new
                pending += new.values()

    def _describe_default(self, value: object) -> str:
        """A default may be a plain number, which kernel code cannot read by name."""
        match value:
            case IntConstant() | FloatConstant():
                pass
            case tuple() | list():
                return f"[{', '.join([self._describe_default(item) for item in value])}]"
            case numbers.Integral():
                return str(int(value))
            case numbers.Real():
                return repr(float(value))
        return self._describe(value)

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
            case float() if is_named_float(value):
                return repr(value)
            case Outer():
                return f"argument {self._places.get(value.place)}"
            case _ if isinstance(value, (ScalarType, Holder, np.dtype)) or is_shaped_type(value):
                return repr(value)
            case ModuleType():
                return f"module {value.__name__}"
            case type() if struct := vars(value).get(STRUCT_MARK):
                return self._struct(struct)
            case FunctionType() | BuiltinFunctionType() | type():
                return f"{type(value).__name__} {value.__module__} {value.__qualname__}"
            case _ if type(value).__module__ == "numpy" and callable(value):
                return f"{getattr(value, '__module__', '')} {getattr(value, '__name__', '')}"
        # Kernel code can use nothing else, except for its attributes.
        return "missing" if value is MISSING else type(value).__name__


def _names_in(code: CodeType) -> list[str]:
    """Of globals and attributes, in its generators too."""
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]


def _unwrapped(member: object) -> object:
    return member.__func__ if isinstance(member, staticmethod) else member
