"""Mesh jobs that Tack and VTK both do, a module for each topic. Each has a list `JOBS`."""

from collections.abc import Callable
from typing import NamedTuple


class Calls(NamedTuple):
    """Each does the whole job and returns its result, and keeps nothing from an earlier call."""

    tack: Callable
    vtk: Callable
    check: Callable  # Given the two results, it raises `Mismatch` unless they agree.


class Job(NamedTuple):
    label: str
    prepare: Callable[[float], Calls]  # Given the share of the full input's cells to make.
    least_speed: float = 1.0  # The target, as VTK's time over Tack's.
