"""The error for Python that the kernel language does not have."""

from tack.ir.diagnostics import UnsupportedSyntaxError
from tack.surface import showing

__all__ = ["UnsupportedSyntaxError"]
__dir__ = showing(__all__)
