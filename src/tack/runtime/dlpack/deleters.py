"""The native code that ends an export.

A ctypes callback cannot do this: it loses an exception that is being raised when it is called, and
it is freed during shutdown, while consumers still hold its address.
"""

import sys

from tack.codegen.llvm.handwritten.words import Function, Library, Word
from tack.runtime.dlpack.structures import FLAVORS, LEGACY, VERSIONED, Flavor


def source() -> str:
    library = Library()
    for function in (release, delete_legacy, delete_versioned, destroy_capsule):
        library.define(function)
    library.define(tack_dlpack_deleters, is_exported=True)
    return library.text


def tack_dlpack_deleters(f: Function, addresses: Word) -> None:
    for k, function in enumerate((delete_legacy, delete_versioned, destroy_capsule)):
        addresses[k] = f.address_of(function.__name__)


def release(f: Function, owner: Word) -> None:
    """Drop a reference, on any thread. Once Python is shutting down, the memory is left alone."""
    with f.when(f.call("Py_IsInitialized", returns="i32")):
        state = f.call("PyGILState_Ensure", returns="i32")
        pending = f.stack(3)
        f.call("PyErr_Fetch", pending.at(0), pending.at(1), pending.at(2), returns="void")
        f.call("Py_DecRef", owner, returns="void")
        f.call("PyErr_Restore", pending[0], pending[1], pending[2], returns="void")
        f.call("PyGILState_Release", f.code.convert("trunc", state.operand, "i32"), returns="void")


def delete_legacy(f: Function, managed: Word) -> None:
    _delete(f, managed, LEGACY)


def delete_versioned(f: Function, managed: Word) -> None:
    _delete(f, managed, VERSIONED)


def destroy_capsule(f: Function, capsule: Word) -> None:
    """A capsule that still has its first name was never consumed, so it owns the tensor."""
    for flavor in FLAVORS:
        name = _string(f, flavor.name)
        with f.when(f.call("PyCapsule_IsValid", capsule, name, returns="i32")):
            _delete(f, f.call("PyCapsule_GetPointer", capsule, name), flavor)


def _delete(f: Function, managed: Word, flavor: Flavor) -> None:
    f.call(release.__name__, managed[flavor.structure.manager_ctx.offset // 8])


def _string(f: Function, text: bytes) -> Word:
    count = len(text) // 8 + 1
    words = f.stack(count)
    for k in range(count):
        words[k] = int.from_bytes(text[8 * k : 8 * k + 8].ljust(8, b"\0"), sys.byteorder)
    return words
