"""The instructions that check that a kernel's outside names stand for what they did."""

import inspect
import sys
from collections.abc import Iterator
from types import MemberDescriptorType

from tack.frontend.bindings import MISSING, Bindings
from tack.frontend.definition import DeviceFunction
from tack.runtime.native.guards import Instructions, Unguardable
from tack.runtime.native.table import Op
from tack.runtime.reads import Reads


class _View:
    """Shows a dictionary's entries as attributes. The class answers for those that are missing."""


def guard_names(program: Instructions, reads: Reads) -> None:
    """The form holds none of these objects, and is void once what does hold them dies."""
    seen = set()  # The functions of one module read many of the same names.
    for reference in reads.functions:
        if (bindings := reference()) is None:
            raise Unguardable
        program.watch(bindings)
        for place, holder, name, value in _as_attributes(bindings):
            if (id(place), name, id(value)) not in seen:
                seen.add((id(place), name, id(value)))
                _expect(program, holder, name, value)
    for owner, name, referent in reads.members:
        cls, member = owner(), referent()
        if cls is None or member is None:
            raise Unguardable
        program.watch(cls)
        (program.watch if isinstance(member, DeviceFunction) else program.own)(member)
        _expect(program, cls, name, member)


def _expect(program: Instructions, holder: object, name: str, value: object) -> None:
    key = program.own(sys.intern(name))  # Python then compares it by address.
    program.expect(program.emit(Op.INHERITED, y=id(holder), z=key, outputs=1), id(value))


def _as_attributes(bindings: Bindings) -> Iterator[tuple[object, object, str, object]]:
    """Where each value is, and an object that has it as an attribute."""
    for names, name, value in bindings.entries:
        if value is MISSING and name not in vars(_View):
            setattr(_View, name, MISSING)
        view = bindings.views.setdefault(id(names), _View())
        view.__dict__ = names
        yield names, view, name, value
    for cell, value in bindings.cells:
        if value is MISSING:
            raise Unguardable
        yield cell, cell, "cell_contents", value
    for holder, name, value in bindings.attributes:
        if not _is_stored(holder, name, value):
            raise Unguardable
        yield holder, holder, name, value


def _is_stored(holder: object, name: str, value: object) -> bool:
    """Whether reading it runs no Python code, which the dispatcher cannot allow."""
    if inspect.isfunction(type(holder).__getattribute__):
        return False
    found = inspect.getattr_static(holder, name, MISSING)
    is_field = isinstance(holder, tuple) and name in getattr(holder, "_fields", ())
    return found is value or is_field or type(found) in (staticmethod, MemberDescriptorType)
