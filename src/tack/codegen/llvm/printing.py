"""The function through which CPU code prints.

It calls Python, so that lines keep their order with the script's own and reach a notebook. An
exception, such as that of a Ctrl-C, stays set on the calling thread, and the scheduler finds it.
"""

from tack.codegen.interface import PRINTER
from tack.codegen.llvm.handwritten.nudges import undisturbed
from tack.codegen.llvm.handwritten.words import Function, Library, Word


def source() -> str:
    library = Library()
    library.define(tack_print)
    return f"@{PRINTER} = external global i8\n{library.text}"


def tack_print(f: Function, description: Word, values: Word) -> None:
    with undisturbed(f):
        state = f.call("PyGILState_Ensure", returns="i32")
        with f.when(f.call("PyErr_Occurred").equals(0)):
            arguments = f.stack(2)
            arguments[0] = f.call("PyBytes_FromString", description)
            arguments[1] = f.call("PyLong_FromLongLong", values)
            result = f.call("PyObject_Vectorcall", f.address_of(PRINTER), arguments, 2, 0)
            for each in (result, arguments[0], arguments[1]):
                f.call("Py_DecRef", each, returns="void")
        f.call("PyGILState_Release", state, returns="void")
