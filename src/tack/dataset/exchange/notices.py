"""Warnings and errors about a user's data."""

import sys
import warnings
from types import FrameType


class UnsupportedError(ValueError, NotImplementedError):
    """A format, a kind of dataset or a type of cell that is valid, but that Tack lacks."""


def warn(problem: str) -> None:
    """At the line that called into Tack, however many of its own calls lie between."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("tack."):
        frame, level = frame.f_back, level + 1
    warnings.warn(problem, stacklevel=level)
