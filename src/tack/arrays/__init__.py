"""Implicit arrays, whose values are computed in the kernel that reads them.

A kernel takes one wherever it takes a stored array of one dimension, and they nest in each other.
The functions here describe and read both kinds alike.
"""

from tack.arrays.composites import Components, Concatenate
from tack.arrays.generated import (
    ConstantArray,
    CountingArray,
    Function,
    RandomNormal,
    RandomUniform,
)
from tack.arrays.grids import CartesianProduct, UniformCoordinates
from tack.arrays.operands import dtype_of, materialize, size_of, to_host, width_of
from tack.arrays.stored import register_pickling
from tack.arrays.views import Cast, ExtractComponent, Permutation, Strided, Transform, View
from tack.surface import showing

__all__ = [
    "CartesianProduct",
    "Cast",
    "Components",
    "Concatenate",
    "ConstantArray",
    "CountingArray",
    "ExtractComponent",
    "Function",
    "Permutation",
    "RandomNormal",
    "RandomUniform",
    "Strided",
    "Transform",
    "UniformCoordinates",
    "View",
    "dtype_of",
    "materialize",
    "size_of",
    "to_host",
    "width_of",
]
__dir__ = showing(__all__)

register_pickling()
