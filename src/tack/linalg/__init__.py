"""Linear algebra on small matrices, and quaternions, for kernel code.

The results have the common float type of the arguments, and the same bits on every device.
"""

from tack.linalg.direct import cholesky, determinant, diag, inverse, qr, solve
from tack.linalg.quaternions import (
    quat_from_axis_angle,
    quat_from_matrix,
    quat_multiply,
    quat_rotate,
    quat_to_matrix,
    slerp,
)
from tack.linalg.spectral import eigh, polar, svd
from tack.surface import showing

__all__ = [
    "cholesky",
    "determinant",
    "diag",
    "eigh",
    "inverse",
    "polar",
    "qr",
    "quat_from_axis_angle",
    "quat_from_matrix",
    "quat_multiply",
    "quat_rotate",
    "quat_to_matrix",
    "slerp",
    "solve",
    "svd",
]
__dir__ = showing(__all__)
