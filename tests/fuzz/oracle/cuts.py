"""The oracle's views: those that a call is given, and the slices that a kernel takes."""

from dataclasses import dataclass

import numpy as np

from fuzz.oracle.scalars import FLOATS, Invalid


@dataclass(frozen=True)
class Cut:
    """The start, stop and step for each axis, and whether the axes are then reversed."""

    bounds: tuple
    is_transposed: bool = False

    def of(self, array):
        """For NumPy's arrays and for Tack's."""
        view = array[tuple(slice(*each) for each in self.bounds)]
        return view.T if self.is_transposed else view


def has_slices(index):
    return any(isinstance(part, slice) for part in _parts(index))


def sliced(view, index):
    """An integer's axis is moved to the front and indexed as a row's is, with the same check."""
    parts = _parts(index)
    fixed = [axis for axis, part in enumerate(parts) if not isinstance(part, slice)]
    slices = [slice(None) if axis in fixed else plain(part) for axis, part in enumerate(parts)]
    view = view.rearranged(lambda x: np.moveaxis(x[tuple(slices)], fixed, range(len(fixed))))
    return view.locate(tuple(parts[axis] for axis in fixed)) if fixed else view


def _parts(index):
    return index if isinstance(index, tuple) else (index,)


def plain(part):
    bounds = part.start, part.stop, part.step
    if any(each is not None and each.type in FLOATS for each in bounds):
        raise Invalid("a float as a bound of a slice")
    return slice(*[each if each is None else int(each.value) for each in bounds])
