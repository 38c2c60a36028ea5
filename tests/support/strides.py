"""Seeded indices and views, to be applied alike to NumPy's arrays and to Tack's."""

import math

import numpy as np


def numbered(shape, dtype=np.int32):
    return np.arange(math.prod(shape), dtype=dtype).reshape(shape)


def random_shape(dice, most_axes=4):
    return tuple(
        dice.choice((0, 1, 2, 3, 3, 4, 5, 6, 7)) for _ in range(dice.randint(0, most_axes))
    )


def random_slice(dice, extent):
    def bound():
        return None if dice.random() < 0.55 else dice.randint(-extent - 2, extent + 2)

    return slice(bound(), bound(), dice.choice((None, None, 1, 2, 3, -1, -1, -2)))


def random_index(dice, shape):
    """A valid basic index. It has a `...`, so it gives a view even of one element."""
    parts = [
        dice.randrange(-extent, extent)
        if extent and dice.random() < 0.25
        else random_slice(dice, extent)
        for extent in shape
    ]
    start = dice.randint(0, len(parts))
    parts[start : dice.randint(start, len(parts))] = [...]
    while dice.random() < 0.2:
        parts.insert(dice.randint(0, len(parts)), None)
    return tuple(parts)


def wrong_index(dice, shape):
    """NumPy refuses most of these."""
    parts = list(random_index(dice, shape))
    wrong = (9, -9, 2**40, 1.0, "x", ..., slice(None, None, 0), slice(1.5), slice("a", None), 0)
    parts.insert(dice.randint(0, len(parts)), dice.choice(wrong))
    return tuple(parts)


def random_view(dice, shape):
    """A function that takes some views in turn, of an array with this shape."""
    steps, sample = [], np.empty(shape, bool)
    for _ in range(dice.randint(1, 3)):
        if dice.random() < 0.3:
            order = dice.sample(range(sample.ndim), sample.ndim)
            steps.append(lambda a, order=order: a.transpose([*order, *range(len(order), a.ndim)]))
        else:
            index = random_index(dice, sample.shape)
            steps.append(
                lambda a, index=index, n=sample.ndim: a[index + (slice(None),) * (a.ndim - n)]
            )
        sample = steps[-1](sample)

    def view(array):
        for step in steps:
            array = step(array)
        return array

    return view


def outcome(action, *arguments):
    """The result, or the type of the error."""
    try:
        return action(*arguments)
    except (IndexError, TypeError, ValueError, OverflowError) as error:
        return type(error)
