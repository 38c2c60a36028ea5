"""The names that a kernel's code was compiled from, which each call checks for rebinding."""

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from tack.frontend.source.bindings import Bindings
from tack.frontend.source.definition import MISSING, DeviceFunction
from tack.frontend.source.outer import Outer

if TYPE_CHECKING:
    from tack.frontend.structs import StructType


class Reads:
    """It keeps no function or class alive. A function holds its own bindings, while they last."""

    def __init__(self) -> None:
        self.functions: list[weakref.ref[Bindings]] = []
        self.members: list[tuple[weakref.ref[type], str, Callable[[], object]]] = []
        self.attributes: set[str] = set()  # All that the code names, of anything.
        self.has_outer = False
        self.structs: list[weakref.ref[StructType]] = []  # All that the code can meet.

    def add_function(self, bindings: Bindings) -> None:
        self.functions.append(weakref.ref(bindings))
        self.has_outer |= bool(bindings.outer)

    def outer(self) -> list[Outer]:
        found = [reference() for reference in self.functions] if self.has_outer else []
        return [each for bindings in found if bindings for each in bindings.outer]

    def add_member(self, cls: type, name: str, member: object) -> None:
        reference = weakref.ref(member) if isinstance(member, DeviceFunction) else lambda: member
        self.members.append((weakref.ref(cls), name, reference))

    def are_current(self) -> bool:
        for reference in self.functions:
            bindings = reference()
            if bindings is None or not bindings.are_current():
                return False
        # Python looks through the bases, so this also sees a method that has been overridden since.
        for cls, name, member in self.members:
            if getattr(cls(), name, MISSING) is not member():
                return False
        return True
