"""The part of the dispatcher's source that borrows tensors, as `dlpack.exchange` does in Python.

A library may run Python code meanwhile, or give up the GIL. So this comes before a form's
instructions, and touches only the call's own arguments, which the caller holds.
"""

from collections.abc import Callable, Sequence
from functools import partial

from tack.codegen.llvm.handwritten.words import Function, Library, Word
from tack.ir.types import i32
from tack.runtime.borrowed_streams import CaptureWatch
from tack.runtime.dlpack import structures
from tack.runtime.dlpack.structures import VERSION, ManagedVersioned
from tack.runtime.native.table import TYPE_WORD, Borrowed, Tensor

_DELETER, _FLAGS, _TENSOR = (
    field.offset // 8
    for field in (ManagedVersioned.deleter, ManagedVersioned.flags, ManagedVersioned.tensor)
)
_DATA, _DEVICE, _LAYOUT, _SHAPE, _STRIDES, _OFFSET = (
    getattr(structures.Tensor, name).offset // 8
    for name in ("data", "device_type", "ndim", "shape", "strides", "byte_offset")
)


def define_borrowing(library: Library) -> None:
    library.define(borrow_tensors)
    library.define(return_tensors)
    library.define(is_capturing)


def borrow_tensors(f: Function, tensors: Word, cells: Word) -> None:
    """Whether each is like its record. If not, a library may have left an exception."""
    with f.count(tensors[0]) as k:
        cells.at(tensors[k + 1][Tensor.OUT])[Borrowed.MANAGED] = 0
    with f.block() as rejected:
        with f.count(tensors[0]) as k:
            _borrow(f, tensors[k + 1], cells, partial(f.require, otherwise=rejected))
        f.give(1)


def _borrow(f: Function, record: Word, cells: Word, require: Callable[[Word], None]) -> None:
    argument, out = cells.at(record[Tensor.ARGUMENT]), cells.at(record[Tensor.OUT])
    require(argument[0][TYPE_WORD].equals(record[Tensor.TYPE]))
    objections = record.at(Tensor.OBJECTIONS)
    with f.count(objections[0]) as k:
        answer = f.call("PyObject_Vectorcall", objections[k + 1], argument, 1, 0)
        f.call("Py_DecRef", answer, returns="void")
        require(answer.equals(record[Tensor.FALSE]))

    exported = f.stack(1)
    exported[0] = 0
    require(f.call(record[Tensor.EXPORT], argument[0], exported, returns="i32").equals(0))
    managed = out[Borrowed.MANAGED] = exported[0]
    require(managed)
    require(managed.load_int().equals(VERSION[0]))  # Or the other fields may have moved.
    tensor = managed.at(_TENSOR)
    require(managed[_FLAGS].equals(record[Tensor.FLAGS]))
    require(tensor[_DEVICE].equals(record[Tensor.DEVICE]))
    require(tensor[_LAYOUT].equals(record[Tensor.LAYOUT]))
    with f.when(record[Tensor.STRIDING]):
        _locate_strided(f, tensor, record, out, require)
    with f.when(record[Tensor.STRIDING].equals(0)):
        _locate(f, tensor, record[Tensor.ITEM_BYTES], out, require)

    with f.when(record[Tensor.GET_STREAM]):
        source = record[Tensor.GET_STREAM], tensor[_DEVICE], tensor[_DEVICE] >> 32
        out[Borrowed.STREAM] = _current_stream(f, source, require)


def _current_stream(f: Function, source: Sequence[Word], require: Callable[[Word], None]) -> Word:
    """`source` has the fields of a `StreamSource`."""
    function, *device = source
    integers, stream = [f.code.convert("trunc", each.operand, "i32") for each in device], f.stack(1)
    stream[0] = 0
    require(f.call(function, *integers, stream, returns="i32").equals(0))
    return stream[0]


def is_capturing(f: Function, watch: Word) -> None:
    """Whether the library that last lent a stream may be capturing a graph on this thread."""
    source = [watch[field] for field in range(CaptureWatch.IS_CAPTURING)]
    with f.when(source[0].equals(0)):
        f.give(0)
    with f.block() as failed:
        stream = _current_stream(f, source, partial(f.require, otherwise=failed))
        with f.when(stream.equals(0)):  # The default stream cannot be captured.
            f.give(0)
        state = f.stack(1)
        state[0] = 0
        status = f.call(watch[CaptureWatch.IS_CAPTURING], stream, state, returns="i32")
        f.give(status | state[0])
    f.give(1)


def _locate(
    f: Function, tensor: Word, item_bytes: Word, out: Word, require: Callable[[Word], None]
) -> None:
    """Fill in the extents and the ends of a tensor that is small, contiguous and aligned."""
    rank, shape, strides = tensor.at(_LAYOUT).load_int(), tensor[_SHAPE], tensor[_STRIDES]
    size, has_gaps = f.variable(1), f.variable(0)
    with f.count(rank) as k:
        axis = rank - 1 - k
        require(shape)
        extent = out[axis + Borrowed.SHAPE] = shape[axis]
        with f.when(strides):
            has_gaps.value |= extent.differs(1) & strides[axis].differs(size.value)
        size.value *= extent
        require((extent >= 0) & (extent <= i32.highest) & (size.value <= i32.highest))
    start = f.select(size.value, tensor[_DATA] + tensor[_OFFSET], 0)
    with f.when(size.value):
        is_aligned = (start & item_bytes - 1).equals(0)
        require(tensor[_DATA].differs(0) & has_gaps.value.equals(0) & is_aligned)
    out[Borrowed.START], out[Borrowed.END] = start, start + size.value * item_bytes


def _locate_strided(
    f: Function, tensor: Word, record: Word, out: Word, require: Callable[[Word], None]
) -> None:
    first, item_bytes = tensor[_DATA] + tensor[_OFFSET], record[Tensor.ITEM_BYTES]
    require(tensor[_DATA].differs(0) & (first & item_bytes - 1).equals(0))
    axes = tensor.at(_LAYOUT).load_int(), tensor[_SHAPE], tensor[_STRIDES]
    found = f.call("locate_strided", first, *axes, 1, item_bytes, out.at(Borrowed.START))
    require(found.equals(record[Tensor.STRIDING]))


def return_tensors(f: Function, tensors: Word, cells: Word) -> None:
    """Call the deleter of each that was borrowed. One written in Python would lose an exception."""
    pending = f.stack(3)
    f.call("PyErr_Fetch", pending.at(0), pending.at(1), pending.at(2), returns="void")
    with f.count(tensors[0]) as k:
        managed = cells.at(tensors[k + 1][Tensor.OUT])[Borrowed.MANAGED]
        with f.when(managed), f.when(managed[_DELETER]):
            f.call(managed[_DELETER], managed, returns="void")
    f.call("PyErr_Restore", pending[0], pending[1], pending[2], returns="void")
