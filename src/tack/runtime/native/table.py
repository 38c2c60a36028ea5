"""The tables that drive the dispatcher, as Python writes them and native code reads them.

A *form* is one kind of call. Its instructions work on numbered *cells*, the first of which hold
the call's arguments, then the tuple of keyword names. An instruction that fails rejects the form.
A *list* is its length, then its words.
"""

from enum import IntEnum, auto

MAX_CELLS = 2048
SCRATCH_BYTES = 33 * 1024  # For devices that compute in host memory.
LARGEST = 2**62 - 1  # Sizes beyond this are left to Python, so sums cannot overflow.


class Op(IntEnum):
    """An instruction is (op, out, x, y, z, w). `out` and `x` are cells."""

    END = 0
    CONSTANT = auto()  # out = y
    SCRATCH = auto()  # out = the address of byte y of the scratch memory
    RANGE = auto()  # y <= x <= z
    TYPE = auto()  # x is an object of exactly type y
    INTEGER = auto()  # As TYPE; out = its value, which fits 32 bits if and only if z
    DOUBLE = auto()  # As TYPE; out = the bits of its value's `Part` z
    SINGLE = auto()  # The same, rounded to f32
    ARRAY = auto()  # As TYPE; its summary is of kind z; out... = its w other words
    NUMPY = auto()  # x has dtype y and rank z; w is its flags and item size; out... as for ARRAY
    STRIDED = auto()  # As NUMPY, for one whose `Striding` is in w too; see `locate_strided`
    FIELDS = auto()  # out... = the scalars of record x, for each (offset, spare bits) of the z at y
    TUPLE = auto()  # x has y items; out... = the items
    LIST = auto()  # The same for a list
    ITEM = auto()  # out = what dictionary x has under the key y
    CONTENTS = auto()  # out = what the closure cell y holds
    ATTRIBUTE = auto()  # out = the attribute z of x, which holds it
    DICT = auto()  # x's attributes are named as in list y; out... = their values
    SLOT = auto()  # out = x's attribute for the member descriptor in cell y
    DICT_SIZE = auto()  # dictionary y has z items
    INHERITED = auto()  # out = the attribute z of y, a class or other object that holds it
    ENTRIES = auto()  # Each of the z `Entry` records at y holds
    CLOSURES = auto()  # In each of the z pairs at y, the closure cell holds the object, or 0
    DISJOINT = auto()  # Whether the first z buffers of list y overlap no other is w
    STREAM = auto()  # out = y(z, x, the cells after out), for a `NativeBorrowing.borrow` in y
    SELECT = auto()  # out = cell y if x else cell z
    # out = x op cell y, which must lie in [z, w]
    ADD = auto()
    SUB = auto()
    MUL = auto()
    QUOT = auto()
    SHL = auto()
    SHR = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    EQ = auto()
    NE = auto()
    LT = auto()
    LE = auto()


INSTRUCTION_WORDS = 6


class Part(IntEnum):
    WHOLE = 0
    REAL = 1
    IMAGINARY = 2


class Entry(IntEnum):
    """What a dictionary must have under one key."""

    DICTIONARY = 0
    POSITION = 1  # Where it was among the dictionary's entries. With -1, it is looked up.
    KEY = 2
    VALUE = 3  # 0 if there must be none.


class Table(IntEnum):
    """What one kernel's builtin works from."""

    FALLBACK = 0  # The Python path.
    SWITCHES = 1  # See `devices.Switch`.
    SUMMARY_SLOT = 2  # The descriptor of an array's summary.
    GET_SLOT = 3  # The function that reads through such a descriptor.
    EXCEPTION = 4  # The class of that name.
    FORMS = 5  # A list.


class Form(IntEnum):
    DEFAULT_DEVICE = 0  # The token that was current, or -1 once the form is void.
    POSITIONAL = 1
    KEYWORDS = 2
    INSTRUCTIONS = 3
    HELD = 4  # A list of the cells whose objects must outlive the launches.
    TENSORS = 5  # A list of `Tensor` records, or 0.
    DEVICE = 6  # A cell.
    ON_ERROR = 7  # Takes a status that came with no exception. It raises, or asks for a retry.
    RESULT = 8
    RESULT_BITS = 9  # With no result, the address of None.
    FAULT_RECORD = 10  # The cell with its address, if the call has one of its own, or else 0.
    ON_FAULT = 11  # Takes that address, and raises.
    ON_WRITE = 12  # A list of pairs: a function that reports a write, and its argument's cell.
    WAIT = 13  # For a GPU call that waits, a function that does so, and gives the result. Or 0.
    IS_BUSY = 14  # A call that waits lets other threads run, and they must not disturb its result.
    CAPTURE_WATCH = 15  # A `CaptureWatch`, or 0.
    LAUNCHES = 16  # A list.


class Launch(IntEnum):
    LAUNCHER = 0  # status = launcher(record, device, arguments, count)
    RECORD = 1
    COUNT = 2  # A cell. The launch is skipped if it holds 0.
    ARGUMENTS = 3  # A list of cells.


class Tensor(IntEnum):
    """How to borrow an argument through DLPack's C exchange, and what it must be like."""

    ARGUMENT = 0  # A cell.
    OUT = 1  # The first of its `Borrowed` cells.
    TYPE = 2
    EXPORT = 3
    GET_STREAM = 4  # 0 unless this tensor decides the call's stream.
    FLAGS = 5  # This and the next two are words of the structure that `EXPORT` gives.
    DEVICE = 6
    LAYOUT = 7  # The rank and the dtype.
    ITEM_BYTES = 8
    STRIDING = 9
    FALSE = 10  # The object.
    OBJECTIONS = 11  # A list of Python functions, which must give that for the tensor.


class Borrowed(IntEnum):
    MANAGED = 0  # What the tensor's deleter takes, or 0.
    STREAM = 1
    START = 2
    END = 3
    SHAPE = 4  # A cell for each axis. For a strided tensor, more follow: see `locate_strided`.


class Result(IntEnum):
    NONE = 0
    SIGNED = auto()
    UNSIGNED = auto()
    SINGLE = auto()
    DOUBLE = auto()


class Ndarray(IntEnum):
    """The words of NumPy's array object, which its ABI fixes."""

    DATA = 2
    RANK = 3
    SHAPE = 4
    STRIDES = 5
    DTYPE = 7
    FLAGS = 8


class DictKeys(IntEnum):
    """The words of the table behind a dictionary, from CPython 3.11 to 3.15."""

    SIZES = 1  # Its second byte is log2 of the index's bytes, and its third is the table's kind.
    ENTRY_COUNT = 3
    INDEX = 4  # The entries follow it.


DICT_KEYS_WORD = 4
STRING_KEYS_KIND = 1  # Each entry is then two words: a key and its value.
REFERENCES_WORD, TYPE_WORD = 0, 1  # Of any Python object.
CLOSURE_CONTENTS_WORD = 2
NUMPY_FLAGS = 0x0001 | 0x0100 | 0x0400  # C-contiguous, aligned and writable.
NUMPY_STRIDING_SHIFT, NUMPY_ITEM_SHIFT = 12, 16
