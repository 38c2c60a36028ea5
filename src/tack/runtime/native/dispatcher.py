"""The dispatcher's source. It calls only functions of CPython's stable ABI."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tack.codegen.llvm.handwritten.float_mode import reset_float_mode, restore_float_mode
from tack.codegen.llvm.handwritten.words import Function, Library, Word
from tack.ir.types import i32
from tack.runtime.devices import Switch
from tack.runtime.native.strides import locate_strided
from tack.runtime.native.table import (
    CLOSURE_CONTENTS_WORD,
    DICT_KEYS_WORD,
    INSTRUCTION_WORDS,
    MAX_CELLS,
    NUMPY_FLAGS,
    NUMPY_ITEM_SHIFT,
    NUMPY_STRIDING_SHIFT,
    REFERENCES_WORD,
    SCRATCH_BYTES,
    STRING_KEYS_KIND,
    TYPE_WORD,
    DictKeys,
    Entry,
    Form,
    Launch,
    Ndarray,
    Op,
    Part,
    Result,
    Table,
)
from tack.runtime.native.tensors import define_borrowing

# A call works in the heap, as a thread's stack may have as little as 32 KiB: first come the cells,
# then one launch's arguments, then the scratch memory.
_BLOCK, _SCRATCH = MAX_CELLS, 2 * MAX_CELLS
_WORKSPACE_BYTES = 8 * _SCRATCH + SCRATCH_BYTES
_SPARE = "spare_workspace"  # One that no call is using, or null. The GIL guards it.


def source() -> str:
    library = Library()
    library.define_word(_SPARE)
    library.define(locate_strided)
    define_borrowing(library)
    library.define(matches)
    library.define(box_result)
    library.define(run)
    library.define(tack_dispatch, is_exported=True)
    return library.text


def tack_dispatch(f: Function, self: Word, arguments: Word, positional: Word, names: Word) -> None:
    """A METH_FASTCALL | METH_KEYWORDS builtin. `self` is a tuple that starts with the table."""
    table = f.call("PyBytes_AsString", f.call("PyTuple_GetItem", self, 0))
    switches, keywords = table[Table.SWITCHES], f.variable(0)
    with f.when(names):
        keywords.value = f.call("PyTuple_Size", names)
    entered = f.call("PyThread_tss_get", switches[Switch.THREAD_KEY])
    default = f.select(entered, entered, switches[Switch.DEFAULT_DEVICE])
    cells = _take_workspace(f)
    mode, forms = reset_float_mode(f), table.at(Table.FORMS)
    with (
        f.when(switches[Switch.DETOURS].equals(0)),
        f.count(forms[0]) as k,
        f.block() as other,
    ):
        form = forms[k + 1]
        f.require(form[Form.DEFAULT_DEVICE].equals(default), other)
        f.require(form[Form.POSITIONAL].equals(positional), other)
        f.require(form[Form.KEYWORDS].equals(keywords.value), other)
        with f.count(positional + keywords.value) as position:
            cells[position] = arguments[position]
        cells[positional + keywords.value] = names
        scratch, tensors, watch = cells.at(_SCRATCH), form[Form.TENSORS], form[Form.CAPTURE_WATCH]
        with f.block() as rejected:
            with f.when(tensors):
                f.require(f.call("borrow_tensors", tensors, cells), rejected)
            with f.when(watch):
                f.require(f.call("is_capturing", watch).equals(0), rejected)
            f.require(form[Form.DEFAULT_DEVICE] >= 0, rejected)  # It may be void by now.
            f.require(form[Form.IS_BUSY].equals(0), rejected)
            f.require(f.call("matches", table, form[Form.INSTRUCTIONS], cells, scratch), rejected)
            result = f.call("run", form, cells, scratch)
            with f.when(tensors):
                f.call("return_tensors", tensors, cells)
            _finish(f, cells, mode)
            f.give(result)
        f.require(tensors | watch, other)
        with f.when(tensors):
            f.call("return_tensors", tensors, cells)
        f.require(f.call("PyErr_Occurred"), other)
        # The Python path will meet a library's error again, but not a KeyboardInterrupt.
        is_error = f.call("PyErr_ExceptionMatches", table[Table.EXCEPTION], returns="i32")
        with f.when(is_error.equals(0)):
            _finish(f, cells, mode)
            f.give(0)
        f.call("PyErr_Clear", returns="void")
    _finish(f, cells, mode)
    f.give(f.call("PyObject_Vectorcall", table[Table.FALLBACK], arguments, positional, names))


def _take_workspace(f: Function) -> Word:
    spare = f.address_of(_SPARE)
    workspace = f.variable(spare[0])
    spare[0] = 0
    with f.when(workspace.value.equals(0)):
        workspace.value = f.call("PyMem_Malloc", _WORKSPACE_BYTES)
        with f.when(workspace.value.equals(0)):
            f.give(f.call("PyErr_NoMemory"))
    return workspace.value


def _finish(f: Function, workspace: Word, mode: Word) -> None:
    spare = f.address_of(_SPARE)
    with f.when(spare[0]):
        f.call("PyMem_Free", spare[0], returns="void")
    spare[0] = workspace
    restore_float_mode(f, mode)


def run(f: Function, form: Word, cells: Word, scratch: Word) -> None:
    # A launch may give up the GIL, and another thread could then drop an object's array.
    held = form[Form.HELD]
    with f.count(held[0]) as k:
        f.call("Py_IncRef", cells[held[k + 1]], returns="void")
    result, block, launches = f.variable(0), cells.at(_BLOCK), form.at(Form.LAUNCHES)
    device, wait = cells[form[Form.DEVICE]], form[Form.WAIT]
    form[Form.IS_BUSY] = wait
    record = f.select(form[Form.FAULT_RECORD], cells[form[Form.FAULT_RECORD]], 0)
    with f.when(record):
        record[0] = 0
    with f.block() as failed:
        reports = form[Form.ON_WRITE]
        with f.count(reports[0]) as k:
            report = reports[k + 1]
            told = f.call("PyObject_Vectorcall", report[0], cells.at(report[1]), 1, 0)
            f.require(told, failed)
            f.call("Py_DecRef", told, returns="void")
        with f.count(launches[0]) as number, f.loop() as launched:
            launch = launches[number + 1]
            count, wanted = cells[launch[Launch.COUNT]], launch.at(Launch.ARGUMENTS)
            f.require(count, launched)
            with f.count(wanted[0]) as k:
                block[k] = cells[wanted[k + 1]]
            status = f.call(launch[Launch.LAUNCHER], launch[Launch.RECORD], device, block, count)
            f.require(status, launched)
            f.require(f.call("PyErr_Occurred").equals(0), failed)
            block[0] = f.call("PyLong_FromLongLong", status)
            may_retry = f.call("PyObject_Vectorcall", form[Form.ON_ERROR], block, 1, 0)
            for each in (block[0], may_retry):
                f.call("Py_DecRef", each, returns="void")
            f.require(may_retry, failed)
        with f.when(record), f.when(record[0]):
            block[0] = f.call("PyLong_FromLongLong", record)
            f.call("PyObject_Vectorcall", form[Form.ON_FAULT], block, 1, 0)
            f.call("Py_DecRef", block[0], returns="void")
            f.jump(failed)
        with f.when(wait):
            result.value = f.call("PyObject_Vectorcall", wait, 0, 0, 0)
        with f.when(wait.equals(0)):
            result.value = f.call("box_result", form, scratch)
    form[Form.IS_BUSY] = 0
    with f.count(held[0]) as k:
        f.call("Py_DecRef", cells[held[k + 1]], returns="void")
    f.give(result.value)


def box_result(f: Function, form: Word, scratch: Word) -> None:
    code, kind = f.code, form[Form.RESULT]
    with f.when(kind.equals(Result.NONE)):
        f.call("Py_IncRef", form[Form.RESULT_BITS], returns="void")
        f.give(form[Form.RESULT_BITS])
    spare = f.word(64) - form[Form.RESULT_BITS]
    with f.when(kind.equals(Result.SIGNED)):
        f.give(f.call("PyLong_FromLongLong", scratch[0] << spare >> spare))
    with f.when(kind.equals(Result.UNSIGNED)):
        bits = code.binary("lshr", (scratch[0] << spare).operand, spare.operand)
        f.give(f.call("PyLong_FromUnsignedLongLong", bits))
    with f.when(kind.equals(Result.SINGLE)):
        single = code.value("float", f"load float, {scratch.pointer()}")
        f.give(f.call("PyFloat_FromDouble", code.convert("fpext", single, "double")))
    f.give(f.call("PyFloat_FromDouble", code.convert("bitcast", scratch[0].operand, "double")))


@dataclass(frozen=True)
class _Instruction:
    """What the code for one instruction has at hand."""

    f: Function
    table: Word
    cells: Word
    scratch: Word
    out: Word  # The address of the output cell.
    x: Word  # The contents of the input cell.
    y: Word
    z: Word
    w: Word
    require: Callable[[Word], None]


def matches(f: Function, table: Word, first: Word, cells: Word, scratch: Word) -> None:
    """Run a form's instructions. They run no Python code, so borrowed references stay valid."""
    code, position = f.code, f.variable(first)
    with f.block() as rejected, f.loop():
        words = position.value
        position.value = words.at(INSTRUCTION_WORDS)
        fields = cells.at(words[1]), cells[words[2]], words[3], words[4], words[5]
        step = _Instruction(
            f, table, cells, scratch, *fields, partial(f.require, otherwise=rejected)
        )
        labels = {op: code.fresh(op.name.lower()) for op in Op}
        cases = " ".join(f"i64 {op.value}, label %{label}" for op, label in labels.items())
        code.do(f"switch {words[0].operand}, label %{rejected} [{cases}]")
        code.is_reachable = False
        with f.block() as done:
            for op, label in labels.items():
                code.place(label)
                _write(op, step)
                f.jump(done)
    f.call("PyErr_Clear", returns="void")  # From reading a slot that is not set.


def _write(op: Op, step: _Instruction) -> None:
    f, out, x, y, z, require = step.f, step.out, step.x, step.y, step.z, step.require
    if op in (Op.TYPE, Op.INTEGER, Op.DOUBLE, Op.SINGLE, Op.ARRAY):
        require(x[TYPE_WORD].equals(y))
    match op:
        case Op.END:
            f.give(1)
        case Op.CONSTANT:
            out[0] = y
        case Op.SCRATCH:
            out[0] = step.scratch + y
        case Op.RANGE:
            require((x >= y) & (x <= z))
        case Op.TYPE:
            pass
        case Op.INTEGER:
            overflow = f.stack(1)
            value = out[0] = f.call("PyLong_AsLongLongAndOverflow", x, overflow)
            is_narrow = (value >= i32.lowest) & (value <= i32.highest)
            require(overflow.load_int().equals(0) & is_narrow.equals(z))
        case Op.DOUBLE:
            out[0] = _float_bits(step)
        case Op.SINGLE:
            bits = _float_bits(step).operand
            single = f.code.convert("fptrunc", f.code.convert("bitcast", bits, "double"), "float")
            f.code.do(f"store {single}, {out.pointer()}")
        case Op.ARRAY:
            summary = f.call("PyBytes_AsString", _read_slot(step, step.table[Table.SUMMARY_SLOT]))
            require(summary[0].equals(z))
            with f.count(step.w) as k:
                out[k] = summary[k + 1]
        case Op.NUMPY:
            _numpy(step)
        case Op.STRIDED:
            _strided_numpy(step)
        case Op.FIELDS:
            with f.count(z) as k:  # An integer is extended by its sign, and an f32 ignores that.
                place, spare = (x[Ndarray.DATA] + y[k * 2]).pointer(), y[k * 2 + 1]
                out[k] = (
                    f.word(f.code.value("i64", f"load i64, {place}, align 1")) << spare >> spare
                )
        case Op.TUPLE | Op.LIST:
            kind = "PyTuple" if op is Op.TUPLE else "PyList"
            require(f.call(f"{kind}_Size", x).equals(y))
            with f.count(y) as k:
                out[k] = f.call(f"{kind}_GetItem", x, k)
        case Op.ITEM:
            item = out[0] = f.call("PyDict_GetItemWithError", x, y)
            require(item)
        case Op.CONTENTS:
            item = out[0] = y[CLOSURE_CONTENTS_WORD]
            require(item)
        case Op.DICT:
            _attributes(step)
        case Op.SLOT:
            out[0] = _read_slot(step, step.cells[y])
        case Op.DICT_SIZE:
            require(f.call("PyDict_Size", y).equals(z))
        case Op.INHERITED | Op.ATTRIBUTE:
            item = out[0] = f.call("PyObject_GetAttr", y if op is Op.INHERITED else x, z)
            require(item)
            is_kept = item[REFERENCES_WORD].differs(1)  # A descriptor would make a new object.
            f.call("Py_DecRef", item, returns="void")
            require(is_kept)
        case Op.ENTRIES:
            _entries(step)
        case Op.CLOSURES:
            with f.count(z) as k:
                require(y[k * 2][CLOSURE_CONTENTS_WORD].equals(y[k * 2 + 1]))
        case Op.DISJOINT:
            _disjoint(step)
        case Op.STREAM:
            device = out[0] = f.call(y, z, x, out.at(1))
            require(device)
        case Op.SELECT:
            out[0] = f.select(x, step.cells[y], step.cells[z])
        case _:
            result = out[0] = _arithmetic(op, step, step.cells[y])
            require((result >= z) & (result <= step.w))


def _float_bits(step: _Instruction) -> Word:
    f, bits = step.f, step.f.variable(0)
    readers = {
        Part.WHOLE: "PyFloat_AsDouble",
        Part.REAL: "PyComplex_RealAsDouble",
        Part.IMAGINARY: "PyComplex_ImagAsDouble",
    }
    for part, reader in readers.items():
        with f.when(step.z.equals(part)):
            bits.value = f.call(reader, step.x, returns="double")
    return bits.value


def _read_slot(step: _Instruction, descriptor: Word) -> Word:
    value = step.f.call(step.table[Table.GET_SLOT], descriptor, step.x, 0)
    step.require(value)
    step.f.call("Py_DecRef", value, returns="void")  # The object still holds it.
    return value


def _require_numpy_alike(step: _Instruction) -> None:
    array = step.x
    flags = array.at(Ndarray.FLAGS).load_int() ^ step.w
    rank = array.at(Ndarray.RANK).load_int()
    is_alike = array[Ndarray.DTYPE].equals(step.y) & rank.equals(step.z)
    step.require(is_alike & (flags & NUMPY_FLAGS).equals(0))


def _strided_numpy(step: _Instruction) -> None:
    array, item_bytes = step.x, step.w >> NUMPY_ITEM_SHIFT
    _require_numpy_alike(step)
    axes = step.z, array[Ndarray.SHAPE], array[Ndarray.STRIDES]
    found = step.f.call(
        "locate_strided", array[Ndarray.DATA], *axes, item_bytes, item_bytes, step.out
    )
    step.require(found.equals(step.w >> NUMPY_STRIDING_SHIFT & 0xF))


def _numpy(step: _Instruction) -> None:
    f, array, out = step.f, step.x, step.out
    _require_numpy_alike(step)
    size = f.variable(1)
    with f.count(step.z) as axis:
        extent = out[axis + 2] = array[Ndarray.SHAPE][axis]
        size.value *= extent
        step.require((extent <= i32.highest) & (size.value <= i32.highest))
    out[0] = array[Ndarray.DATA]
    out[1] = array[Ndarray.DATA] + size.value * (step.w >> NUMPY_ITEM_SHIFT)


def _attributes(step: _Instruction) -> None:
    f, names = step.f, step.y
    attributes = f.call("PyObject_GenericGetDict", step.x, 0)
    step.require(attributes)
    f.call("Py_DecRef", attributes, returns="void")  # The object still holds it.
    step.require(f.call("PyDict_Size", attributes).equals(names[0]))
    position, name = f.stack(1), f.stack(1)
    position[0] = 0
    with f.count(names[0]) as k:
        f.call("PyDict_Next", attributes, position, name, step.out.at(k), returns="i32")
        step.require(name[0].equals(names[k + 1]))


def _entries(step: _Instruction) -> None:
    """Twenty lookups cost as much as the rest of a call, so each is first sought where it was."""
    f = step.f
    with f.count(step.z) as k, f.block() as holds:
        entry = step.y.at(k * len(Entry))
        names, position = entry[Entry.DICTIONARY], entry[Entry.POSITION]
        with f.block() as moved:
            f.require(position >= 0, moved)
            keys = names[DICT_KEYS_WORD]
            sizes = keys[DictKeys.SIZES]
            f.require((sizes >> 16 & 0xFF).equals(STRING_KEYS_KIND), moved)
            f.require(position < keys[DictKeys.ENTRY_COUNT], moved)
            item = keys.at(position * 2 + DictKeys.INDEX) + (f.word(1) << (sizes >> 8 & 0xFF))
            f.require(item[0].equals(entry[Entry.KEY]) & item[1].equals(entry[Entry.VALUE]), moved)
            f.jump(holds)
        found = f.call("PyDict_GetItemWithError", names, entry[Entry.KEY])
        step.require(found.equals(entry[Entry.VALUE]))


def _disjoint(step: _Instruction) -> None:
    """Each buffer is two cells: where it starts and where it ends."""
    f, buffers, overlaps = step.f, step.y, step.f.variable(0)
    with f.count(step.z) as written, f.count(buffers[0], start=written + 1) as other:
        a, b = step.cells.at(buffers[written + 1]), step.cells.at(buffers[other + 1])
        overlaps.value |= f.max(a[0], b[0]) < f.min(a[1], b[1])
    step.require(overlaps.value.differs(step.w))


def _arithmetic(op: Op, step: _Instruction, b: Word) -> Word:
    a, code = step.x, step.f.code
    if op is Op.MUL:
        pair = code.call("{i64, i1}", "@llvm.smul.with.overflow", a.operand, b.operand)
        wrapped = code.convert("zext", code.value("i1", f"extractvalue {pair}, 1"), "i64")
        step.require(step.f.word(wrapped).equals(0))
    elif op is Op.SHL:
        step.require((a << b >> b).equals(a))
    operators = {
        Op.SHL: a.__lshift__,
        Op.ADD: a.__add__, Op.SUB: a.__sub__, Op.MUL: a.__mul__, Op.QUOT: a.__floordiv__,
        Op.SHR: a.__rshift__, Op.AND: a.__and__, Op.OR: a.__or__, Op.XOR: a.__xor__,
        Op.EQ: a.equals, Op.NE: a.differs, Op.LT: a.__lt__, Op.LE: a.__le__,
    }  # fmt: skip
    return operators[op](b)
