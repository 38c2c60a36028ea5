"""The error for Python that the kernel language does not have."""

from tack.ir.diagnostics import UnsupportedSyntaxError

__all__ = ["UnsupportedSyntaxError"]
