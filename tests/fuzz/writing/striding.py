"""Turns the dense arrays of a family's calls into views, some of which overlap."""

import numpy as np

from fuzz.case import Alias, Data, arrays_of
from fuzz.oracle.cuts import Cut

_MARGIN = 2  # Along each axis, so that a view can move without leaving its base.


def with_views(rng, calls):
    """Most kernels keep their calls. In the others, the same parameters are views in each call."""
    if rng.random() < 0.6:
        return tuple(calls)
    arrays = {name: data for name, data in arrays_of(calls[0]).items() if not data.layout}
    forms = {name: _form(rng, data.values.ndim) for name, data in arrays.items()}
    forms = {name: form for name, form in forms.items() if rng.random() < 0.5}
    return tuple(_viewed(rng, call, forms) for call in calls)


def _form(rng, rank):
    """The step along each axis, and whether they are reversed. Most passes want dense rows."""
    steps = [rng.choice([1, 1, 2, -1, -2]) for _ in range(rank)]
    if rank > 1 and rng.random() < 0.6:
        return [*steps[:-1], 1], False
    return steps, rng.random() < 0.3


def _viewed(rng, call, forms):
    arrays, result = arrays_of(call), dict(call)
    viewed = [name for name in forms if name in arrays and arrays[name].values.size]
    for name in viewed:
        values = arrays[name].values
        cut = _cut(values.shape, *forms[name], shift=1)
        sides = values.shape[::-1] if cut.is_transposed else values.shape
        shape = [abs(step) * n + _MARGIN for step, n in zip(forms[name][0], sides, strict=True)]
        base = np.resize(values.ravel()[::-1], shape)
        cut.of(base)[...] = values
        result |= {f"_{name}": Data(base), name: Alias(f"_{name}", cut=cut)}
    needed = {each.base for each in call.values() if isinstance(each, Alias)}
    for name, each in call.items():
        base = each.base if isinstance(each, Alias) else None
        if name in arrays and name not in needed and rng.random() < 0.15:
            base = next((x for x in viewed if x != name and _are_alike(arrays[x], each)), None)
        if base in viewed:
            cut = _cut(arrays[base].values.shape, *forms[base], shift=rng.choice([0, 1, 1, 2]))
            result[name] = Alias(f"_{base}", cut=cut)
    return result


def _are_alike(first, second):
    return (first.values.shape, first.values.dtype) == (second.values.shape, second.values.dtype)


def _cut(shape, steps, is_transposed, *, shift):
    """Only the last axis is shifted, so that a row overlaps no other iteration's."""
    bounds, lows = [], [1] * (len(shape) - 1) + [shift]
    for extent, step, low in zip(shape[::-1] if is_transposed else shape, steps, lows, strict=True):
        high = low + abs(step) * (extent - 1)
        bounds.append((low, high + 1, step) if step > 0 else (high, low - 1 if low else None, step))
    return Cut(tuple(bounds), is_transposed)
