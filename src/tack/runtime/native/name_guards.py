"""The instructions that check that a kernel's outside names stand for what they did."""

import ctypes
import functools
import gc
import itertools
import sys

from tack.frontend.source.bindings import MISSING
from tack.frontend.source.definition import DeviceFunction
from tack.runtime.native.argument_guards import Instructions, Unguardable, is_stored
from tack.runtime.native.table import DICT_KEYS_WORD, STRING_KEYS_KIND, DictKeys, Op
from tack.runtime.reads import Reads
from tack.runtime.system.cpython import python_function

Names = dict[str, object]

_next_entry = python_function("PyDict_Next", ctypes.c_int, ctypes.py_object, *[ctypes.c_void_p] * 3)


def guard_names(program: Instructions, reads: Reads) -> None:
    """The form holds none of these objects, and is void once what does hold them dies."""
    guards = _NameGuards(program)
    for reference in reads.functions:
        if (bindings := reference()) is None:
            raise Unguardable
        program.watch(bindings)
        for entry in bindings.entries:
            guards.add_entry(*entry)
        guards.closures.update({(id(cell), _word(value)): None for cell, value in bindings.cells})
        for attribute in bindings.attributes:
            guards.add_attribute(*attribute)
    for owner, name, referent in reads.members:
        cls, member = owner(), referent()
        if cls is None or member is None:
            raise Unguardable
        program.watch(cls)
        (program.watch if isinstance(member, DeviceFunction) else program.own)(member)
        guards.add_attribute(cls, name, member)
    for op, records in ((Op.ENTRIES, guards.entries), (Op.CLOSURES, guards.closures)):
        if records:
            program.emit(op, y=program.record([*itertools.chain(*records)]), z=len(records))


class _NameGuards:
    """The functions of one module read many of the same names, and each is checked once."""

    def __init__(self, program: Instructions) -> None:
        self._program = program
        self._places: dict[int, dict[object, tuple[int, object]]] = {}
        self._attributes: set[tuple[int, str, int]] = set()
        self.entries: dict[tuple[int, int, int, int], None] = {}
        self.closures: dict[tuple[int, int], None] = {}

    def add_entry(self, names: Names, name: str, value: object) -> None:
        if id(names) not in self._places:
            self._places[id(names)] = _places_in(names)
        position, key = self._places[id(names)].get(name, (-1, sys.intern(name)))
        self.entries[id(names), position, self._program.own(key), _word(value)] = None

    def add_attribute(self, holder: object, name: str, value: object) -> None:
        if type(holder) is type and vars(holder).get(name) is value:
            # The dictionary behind the read-only view lives as long as its class.
            [attributes] = gc.get_referents(vars(holder))
            self.add_entry(attributes, name, value)
        elif not is_stored(holder, name, value):
            raise Unguardable
        elif type(own := getattr(holder, "__dict__", None)) is dict and own.get(name) is value:
            # This guard comes before the entries', so they never read a dictionary that has gone.
            self._expect(holder, "__dict__", own)
            self.add_entry(own, name, value)
        else:
            self._expect(holder, name, value)

    def _expect(self, holder: object, name: str, value: object) -> None:
        if (id(holder), name, id(value)) not in self._attributes:
            self._attributes.add((id(holder), name, id(value)))
            program, key = self._program, self._program.own(sys.intern(name))
            program.expect(program.emit(Op.INHERITED, y=id(holder), z=key, outputs=1), id(value))


def _word(value: object) -> int:
    return 0 if value is MISSING else id(value)


def _places_in(names: Names) -> dict[object, tuple[int, object]]:
    """Each key's position among the entries, and the key itself."""
    if not _is_dictionary_layout_known():
        return {}
    position, starts = ctypes.c_ssize_t(), []
    while _next_entry(names, ctypes.byref(position), None, None):
        starts.append(position.value - 1)
    # Another thread may have changed it meanwhile. A wrong position only costs a lookup.
    return {key: (start, key) for start, key in zip(starts, list(names), strict=False)}


@functools.cache
def _is_dictionary_layout_known() -> bool:
    """Check the words that the dispatcher reads, in the versions where it is safe to try."""
    if sys.version_info >= (3, 16):
        return False

    def word(address: int, index: int) -> int:
        return ctypes.c_int64.from_address(address + 8 * index).value

    probe = {"first": object(), "second": object()}
    keys = word(id(probe), DICT_KEYS_WORD)
    sizes = word(keys, DictKeys.SIZES)
    if (sizes >> 16 & 0xFF, word(keys, DictKeys.ENTRY_COUNT)) != (STRING_KEYS_KIND, len(probe)):
        return False
    entries = keys + 8 * DictKeys.INDEX + (1 << (sizes >> 8 & 0xFF))
    return [word(entries, k) for k in range(4)] == [*map(id, itertools.chain(*probe.items()))]
