"""Annotations that tell a reader what a parameter of a library's kernel or device function is.

Each is `Any`, to a type checker and to the compiler, so none converts or checks an argument.
"""

from typing import Any, TypeAlias, TypeVar

# Arrays, which may be stored, implicit, local or shared.
In: TypeAlias = Any  # It is never stored to. Perhaps only its size or its type is used.
Out: TypeAlias = Any  # It is stored to, and its values are not read.
InOut: TypeAlias = Any  # It is both read and stored to, as by an atomic.

# Values, which pass by copy.
Id: TypeAlias = Any  # An integer that picks something out: an index, an id or a corner's number.
Int: TypeAlias = Any  # Any other integer, such as a count or some bits.
Flag: TypeAlias = Any  # True or false, or 1 or 0.
Num: TypeAlias = Any  # A scalar that may be a float.
Vec: TypeAlias = Any  # A vector.
Mat: TypeAlias = Any  # A matrix.
Val: TypeAlias = Any  # A scalar, a vector or a matrix, whichever the caller has.
Pack: TypeAlias = Any  # A tuple.

# Device objects.
Domain: TypeAlias = Any  # A view of a mesh's cells, faces, edges or points, to loop over.
At: TypeAlias = Any  # What a loop over a domain gives: an integer, or on a grid three indices.
FieldView: TypeAlias = Any  # A view of a field over the entities of a domain.
Obj: TypeAlias = Any  # Any other.

_Default = TypeVar("_Default")


def compiled_in(default: _Default) -> _Default:
    """Mark an attribute of a device class whose value on each object is compiled into kernels.

    It is so because the class has a number under that name, which is why this default must stay
    even where every object replaces it. Kernel code may branch on it, or size a local array by it.
    """
    return default
