"""Making the dispatcher callable from Python."""

import array
import ctypes
import functools
import sys
import warnings
from collections.abc import Callable, Sequence
from types import CellType
from typing import TYPE_CHECKING, Any

import numpy as np

from tack.runtime.devices import switches
from tack.runtime.jit import load_helper
from tack.runtime.native.call_forms import NativeForm
from tack.runtime.native.table import CLOSURE_CONTENTS_WORD, NUMPY_FLAGS, TYPE_WORD, Ndarray, Table
from tack.runtime.storage import Storage
from tack.runtime.system.cpython import keep_forever, python_function
from tack.runtime.system.locks import LateModule

if TYPE_CHECKING:
    from tack.runtime.native import dispatcher as dispatcher_code
else:
    dispatcher_code = LateModule("tack.runtime.native.dispatcher")

_FASTCALL_WITH_KEYWORDS = 0x0080 | 0x0002
_DESCRIPTOR_GET_SLOT = 54  # Py_tp_descr_get


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class Dispatcher:
    def __init__(self) -> None:
        address = load_helper("tack_dispatch", dispatcher_code)
        self._definition = _MethodDefinition(b"kernel", address, _FASTCALL_WITH_KEYWORDS, None)
        keep_forever(self._definition)
        self._summary_slot = vars(Storage)["_summary"]
        get_slot = python_function(
            "PyType_GetSlot", ctypes.c_void_p, ctypes.py_object, ctypes.c_int
        )
        self._get_slot = get_slot(type(self._summary_slot), _DESCRIPTOR_GET_SLOT)
        pointer, python = ctypes.c_void_p, ctypes.py_object
        self._new_builtin = python_function("PyCFunction_NewEx", python, pointer, python, pointer)

    def builtin(
        self, forms: Sequence[NativeForm], fallback: Callable[..., Any]
    ) -> Callable[..., Any]:
        """It never changes, so a call in progress keeps its forms alive."""
        fields = {
            Table.FALLBACK: id(fallback),
            Table.SWITCHES: ctypes.addressof(switches),
            Table.SUMMARY_SLOT: id(self._summary_slot),
            Table.GET_SLOT: self._get_slot,
            Table.EXCEPTION: id(Exception),
            Table.FORMS: len(forms),
        }
        words = [*(fields[field] for field in Table), *(form.address for form in forms)]
        state = (array.array("q", words).tobytes(), fallback, *forms)
        result: Callable[..., Any] = self._new_builtin(
            ctypes.addressof(self._definition), state, None
        )
        return result


@functools.cache
def dispatcher() -> Dispatcher | None:
    """None where the dispatcher's assumptions do not hold. Calls then take the Python path."""
    if not _is_layout_known():
        return None
    try:
        result = Dispatcher()
    except RuntimeError as error:
        warnings.warn(
            f"Tack's native call path is off, so calls are slower: {error}",
            RuntimeWarning,
            stacklevel=1,
        )
        return None
    echo = result.builtin([], lambda *args, **kwargs: (args, kwargs))
    return result if echo(1, key=2) == ((1,), {"key": 2}) else None


def _is_layout_known() -> bool:
    """Check every word that the dispatcher reads without asking CPython or NumPy."""
    has_gil = "t" not in getattr(sys, "abiflags", "")
    if sys.implementation.name != "cpython" or not has_gil or sys.byteorder != "little":
        return False
    probe = np.zeros((3, 5), np.float32)
    words = (ctypes.c_int64 * (Ndarray.FLAGS + 1)).from_address(id(probe))
    cell = CellType(probe)
    return (
        ctypes.sizeof(ctypes.c_void_p) == 8
        and ctypes.c_int64.from_address(id(cell) + 8 * CLOSURE_CONTENTS_WORD).value == id(probe)
        and words[TYPE_WORD] == id(np.ndarray)
        and words[Ndarray.DATA] == probe.ctypes.data
        and words[Ndarray.RANK] & 0xFFFFFFFF == probe.ndim
        and words[Ndarray.DTYPE] == id(probe.dtype)
        and words[Ndarray.FLAGS] & NUMPY_FLAGS == NUMPY_FLAGS == probe.flags.num & NUMPY_FLAGS
        and tuple((ctypes.c_int64 * 2).from_address(words[Ndarray.SHAPE])) == probe.shape
    )
