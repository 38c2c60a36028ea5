"""A DLPack producer and consumer that work from the byte layout of `dlpack.h`, and not Tack's."""

import ctypes
import struct
from types import SimpleNamespace

import numpy as np

import tack

TENSOR = "PiiiBBHPPQ"
FIELDS = "data device_type device_id ndim code bits lanes shape strides byte_offset".split()
LEGACY, VERSIONED = struct.Struct(TENSOR + "PP"), struct.Struct("IIPPQ" + TENSOR)
assert (LEGACY.size, VERSIONED.size) == (64, 80)

NAMES = {False: b"dltensor", True: b"dltensor_versioned"}
USED = {False: b"used_dltensor", True: b"used_dltensor_versioned"}
CODES = {"i": 0, "u": 1, "f": 2}
NUMPY_IS_VERSIONED = np.lib.NumpyVersion(np.__version__) >= "2.1.0"

WithoutGil = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
WithGil = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


def _api(name, *types):
    return ctypes.PYFUNCTYPE(*types)((f"PyCapsule_{name}", ctypes.pythonapi))


capsule_name = _api("GetName", ctypes.c_char_p, ctypes.py_object)
new_capsule = _api("New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
_pointer = _api("GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
_rename = _api("SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)

_producers = []  # Their memory and callbacks must outlive every import.


@tack.kernel
def add(out, x, by):
    for i in range(len(out)):
        out[i] = x[i] + by


class Producer:
    """Lends a NumPy array. `fields` replace those of its `DLTensor`."""

    def __init__(self, values, *, version=(1, 0), flags=0, has_deleter=True, **fields):
        self.values, self.requests, self.deleted = values, [], []
        fields = {
            "data": values.ctypes.data,
            "device_type": 1,
            "device_id": 0,
            "ndim": values.ndim,
            "code": CODES[values.dtype.kind],
            "bits": 8 * values.itemsize,
            "lanes": 1,
            "shape": values.shape,
            "strides": [stride // values.itemsize for stride in values.strides],
            "byte_offset": 0,
        } | fields
        self.place = fields["device_type"], fields["device_id"]
        self._rows = {
            key: np.array(fields[key], np.int64) for key in ("shape", "strides") if fields[key]
        }
        fields |= {"shape": 0, "strides": 0} | {k: v.ctypes.data for k, v in self._rows.items()}
        self._deleter = WithoutGil(self.deleted.append)
        deleter = ctypes.cast(self._deleter, ctypes.c_void_p).value if has_deleter else 0
        tensor = [fields[key] for key in FIELDS]
        self._memory = ctypes.create_string_buffer(
            VERSIONED.pack(*version, 0, deleter, flags, *tensor)
            if version
            else LEGACY.pack(*tensor, 0, deleter)
        )
        self.address, self._name = ctypes.addressof(self._memory), NAMES[bool(version)]
        _producers.append(self)

    def __dlpack__(self, **options):
        self.requests.append(options)
        return new_capsule(self.address, self._name, None)

    def __dlpack_device__(self):
        return self.place


def consume(capsule):
    """Take a capsule over, as a consumer does. Gives the fields of its tensor."""
    name = capsule_name(capsule)
    address, is_versioned = _pointer(capsule, name), name == NAMES[True]
    _rename(capsule, USED[is_versioned])
    if is_versioned:
        major, minor, _, deleter, flags, *fields = VERSIONED.unpack(ctypes.string_at(address, 80))
        header = {"version": (major, minor), "flags": flags}
    else:
        *fields, _, deleter = LEGACY.unpack(ctypes.string_at(address, 64))
        header = {}
    tensor = dict(zip(FIELDS, fields, strict=True))
    for key in ("shape", "strides"):
        tensor[key] = tuple((ctypes.c_int64 * tensor["ndim"]).from_address(tensor[key]))
    return SimpleNamespace(name=name, address=address, deleter=deleter, **header, **tensor)
