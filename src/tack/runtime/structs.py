"""What a call sees of a struct, and of an array of structs. Their classes are in `tack.lang`."""

import functools
import math
import struct as packing
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tack.frontend import signature as specs
from tack.frontend.limits import MAX_MATRIX_SIDE
from tack.frontend.structs import Field, Leaf, StructType
from tack.ir.types import ARRAY_TYPES, UNSIGNED, ScalarType, i32
from tack.runtime.buffers import DeviceBuffer, HostArray, HostBuffer
from tack.runtime.geometry import Geometry
from tack.runtime.storage import Reader, described
from tack.runtime.windows import Window, from_lowest, window_on

_SCALAR_TYPE_OF = {type.numpy_dtype: type for type in ARRAY_TYPES}
_SIGNED_CODES = {1: "b", 2: "h", 4: "i", 8: "q"}

# --- Types ---


def numpy_dtype_for(fields: Sequence[tuple[str, ScalarType | StructType, tuple[int, ...]]]) -> Any:
    """As C lays a struct out, except that a complex number is aligned to its whole size."""
    offsets, end, widest = [], 0, 1
    for _, type, shape in fields:
        alignment = type.alignment if isinstance(type, StructType) else type.itemsize
        offsets.append(end + -end % alignment)
        end = offsets[-1] + type.numpy_dtype.itemsize * math.prod(shape)
        widest = max(widest, alignment)
    layout = {
        "names": [name for name, _, _ in fields],
        "formats": [np.dtype((type.numpy_dtype, shape)) for _, type, shape in fields],
        "offsets": offsets,
        "itemsize": end + -end % widest,
    }
    return np.dtype(layout, align=True)  # type: ignore[call-overload]


def struct_type(
    fields: Sequence[tuple[str, ScalarType | StructType, tuple[int, ...]]],
    dtype: np.dtype[Any] | None = None,
) -> StructType:
    dtype = numpy_dtype_for(fields) if dtype is None else dtype
    places: Any = dtype.fields
    return StructType({f[0]: Field(*f, places[f[0]][1]) for f in fields}, dtype)


def is_structured(dtype: np.dtype[Any]) -> bool:
    return dtype.names is not None and dtype not in _SCALAR_TYPE_OF


@functools.cache
def struct_of_dtype(dtype: np.dtype[Any]) -> StructType:
    """Its fields lie where the dtype has them, which may not be aligned."""
    fields: list[tuple[str, ScalarType | StructType, tuple[int, ...]]] = []
    for name in dtype.names or ():
        base, shape = dtype[name].base, dtype[name].shape
        is_tensor = len(shape) == 1 or (len(shape) == 2 and max(shape) <= MAX_MATRIX_SIDE)
        if is_structured(base) and not shape:
            fields.append((name, struct_of_dtype(base), ()))
        elif base in _SCALAR_TYPE_OF and (not shape or (is_tensor and all(shape))):
            fields.append((name, _SCALAR_TYPE_OF[base], shape))
        else:
            raise TypeError(
                f"the field '{name}' has dtype {dtype[name]}, which is no scalar, vector, matrix "
                "or record of Tack's: select the other fields, as in a[['x', 'y']]"
            )
    if not fields:
        raise TypeError("a structured dtype needs at least one field")
    return struct_type(fields, dtype)


@functools.cache
def aligned(struct: StructType) -> StructType:
    """For NumPy's records: the type itself if kernels can use it, and else one with padding."""
    if _misplacement(struct) is None:
        return struct
    fields = struct.fields.values()
    return struct_type(
        [(n, aligned(t) if isinstance(t, StructType) else t, shape) for n, t, shape, _ in fields]
    )


def _misplacement(struct: StructType) -> str | None:
    """Why kernels cannot use records of this type where they lie."""
    end, itemsize = 0, struct.numpy_dtype.itemsize
    for leaf in sorted(struct.leaves, key=lambda leaf: leaf.offset):
        name, size = ".".join(leaf.path), leaf.type.itemsize
        if leaf.offset % size or itemsize % size:
            where = f"at byte {leaf.offset} of {itemsize}"
            return f"the field '{name}' is {where}, but both must be multiples of its size, {size}"
        if leaf.offset < end:
            return f"the field '{name}' shares memory with another"
        end = leaf.offset + size * leaf.width
    for field in struct.fields.values():
        if isinstance(field.type, StructType):
            if field.offset % field.type.alignment or _misplacement(field.type):
                return f"the record '{field.name}' is not aligned for its own fields"
    return None


def word_of(struct: StructType) -> ScalarType:
    """Memory holds a record as a vector of these. They are as wide as its widest scalar."""
    return UNSIGNED.get(8 * struct.alignment) or next(
        leaf.type for leaf in struct.leaves if leaf.type.itemsize == struct.alignment
    )


# --- One struct ---


def reader_for(struct: StructType) -> Reader:
    """For a class, whose fields lie in order."""
    codes, places, end = "=", [], 0
    for offset, code in _scalar_codes(struct):
        places.append((offset, packing.calcsize(f"={code}")))
        codes, end = f"{codes}{offset - end}x{code}", sum(places[-1])
    return Reader(specs.StructSpec(weakref.ref(struct), len(places)), packing.Struct(codes), places)


def read_record(record: np.void, subject: str) -> tuple[specs.StructSpec, list[int | float]]:
    """The same for one of NumPy's records, which errors call `subject`."""
    struct, raw = _usable(record.dtype, subject), record.tobytes()
    scalars = [packing.unpack_from(f"={code}", raw, at)[0] for at, code in _scalar_codes(struct)]
    return specs.StructSpec(weakref.ref(struct), len(scalars)), scalars


def _scalar_codes(struct: StructType) -> Iterator[tuple[int, str]]:
    """Each with its offset."""
    for leaf in struct.leaves:
        type = leaf.type.stored
        code = type.numpy_dtype.char if type.is_float else _SIGNED_CODES[type.itemsize]
        end = leaf.offset + leaf.width * leaf.type.itemsize
        yield from ((offset, code) for offset in range(leaf.offset, end, type.itemsize))


def _usable(dtype: np.dtype[Any], subject: str) -> StructType:
    try:
        return struct_of_dtype(dtype)
    except TypeError as error:
        raise TypeError(f"{subject} cannot be used: {error}") from None


# --- Arrays of records ---


class FieldWindow(Window):
    """One leaf of each record. It spans the whole records, so all leaves have one address."""

    def __init__(self, records: Window, leaf: Leaf) -> None:
        ratio = records.dtype.itemsize // leaf.type.itemsize
        super().__init__(records.whole, leaf.type, field_geometry(records, leaf))
        self.start, self.size = records.start * ratio, records.size * ratio
        self.nbytes = records.nbytes


def field_geometry(records: Window, leaf: Leaf) -> Geometry:
    shape, strides, offset, _ = records.geometry
    size = leaf.type.itemsize
    ratio = records.dtype.itemsize // size
    steps = tuple([stride * ratio for stride in strides])
    return Geometry(shape, steps, offset * ratio + leaf.offset // size, leaf.width)


def described_records(
    struct: StructType, shape: tuple[int, ...], memory: DeviceBuffer
) -> tuple[specs.StructArraySpec, tuple[int, ...], tuple[DeviceBuffer, ...]]:
    """For memory of the struct's words: the signature's part, its scalars, and the buffers."""
    width = struct.numpy_dtype.itemsize // struct.alignment
    spec, scalars = described(memory.dtype, (width,), shape, [memory])
    records = window_on(memory, shape, width)
    reach = records.address + records.nbytes - records.pointer
    is_small = max(reach, math.prod(shape) * struct.numpy_dtype.itemsize) <= most_bytes(struct)
    spec = spec._replace(is_small=spec.is_small and is_small)
    buffers = tuple([FieldWindow(records, leaf) for leaf in struct.leaves])
    return specs.StructArraySpec(weakref.ref(struct), spec), scalars, buffers


def most_bytes(struct: StructType) -> int:
    """Of an array in which the positions of every field fit 32 bits."""
    return i32.highest * min(leaf.type.stored.itemsize for leaf in struct.leaves)


def numpy_records(array: HostArray, subject: str) -> tuple[StructType, DeviceBuffer]:
    """A structured array's type, and its memory as words. Errors call it `subject`."""
    struct = _usable(array.dtype, subject)
    size, itemsize, word = struct.alignment, array.itemsize, word_of(struct)
    steps = [stride if n > 1 else 0 for n, stride in zip(array.shape, array.strides, strict=True)]
    problem = _misplacement(struct)
    if problem is None and any(step % size for step in steps):
        problem = f"its strides of {array.strides} bytes are not multiples of {size}"
    if problem is not None:
        raise ValueError(
            f"{subject} cannot be used where it lies, as {problem}: "
            "make its dtype with align=True, or copy it with tack.array(...)"
        )
    if not array.size:
        return struct, HostBuffer(word, np.empty(0, word.numpy_dtype))
    lowest: Any = (*[slice(-1, None) if step < 0 else slice(1) for step in steps], ...)
    first = array[lowest].reshape(1).view(word.numpy_dtype)
    geometry = from_lowest(array.shape, [step // size for step in steps])
    geometry = geometry._replace(width=itemsize // size)
    span = np.lib.stride_tricks.as_strided(first, (geometry.bounds()[1],), (size,))
    return struct, Window(HostBuffer(word, span), word, geometry)
