"""Chooses the calls of an index kernel, on both sides of the edge between passing and failing.

The oracle says how far a call reaches into each array, and the arrays are cut to just that size.
Other calls then differ from such a one in a single extent or scalar, or in which arrays overlap.
"""

import math
import random
from dataclasses import dataclass, field, replace

import numpy as np

from fuzz.case import Alias, Data
from fuzz.oracle.machine import predict_call
from fuzz.oracle.scalars import Invalid

# The number of axes of each array that a kernel may use. Those in `_WRITTEN` are its outputs.
ARRAYS = {"a": 1, "b": 1, "c": 2, "e": 3, "r": 2, "w": 1}
_WRITTEN = tuple(ARRAYS)
ARRAYS |= {"x": 1, "y": 1, "g": 2, "u": 2, "v": 1, "idx": 1, "perm": 1}
_VECTORS, _SHORT_ROWS = ("v", "w"), ("r", "u")

SCALARS = {  # The usual values.
    "n": (1, 2, 3, 3, 4, 4, 5, 5, 7, 8, 9, 12, 17, 33),
    "m": (1, 2, 2, 3, 3, 4, 5, 9),
    "d": (1, 2, 2, 3),
    "s": (1, 2, 2, 3, 4, 5, 9),
    "t": (1, 1, 2, 3),
    "k": (0, 0, 1, 1, 2, 3, 5),
    "h": (0.5, 1.0, 1.5, 0.25),
}
_HUGE = (255, 256, 2**16, 2**30, 2**31 - 1, 2**31, 2**32, 2**32 + 1, 2**62, 2**63 - 1)
_MOST_ELEMENTS = 2000


@dataclass(frozen=True)
class _Recipe:
    scalars: dict
    shapes: dict
    seed: int  # Of the arrays' contents.
    offsets: dict = field(default_factory=dict)  # Of the arrays that lie in one piece of memory.


def choose_calls(rng, source, parameters):
    """Pairs of a call and its outcome. There are none if the kernel itself is invalid."""
    return _Chooser(rng, source, parameters).calls()


class _Chooser:
    def __init__(self, rng, source, parameters):
        self._rng, self._source, self._parameters = rng, source, parameters
        self._arrays = [name for name in parameters if name in ARRAYS]
        self._scalars = [name for name in parameters if name in SCALARS]
        self._type = rng.choice(["i4"] * 6 + ["i8"] * 3 + ["u4", "i2", "u1"])
        self._index_type = rng.choice(["i4"] * 4 + ["i8", "i8", "u1", "i1", "i2", "u2", "u4", "u8"])
        # NumPy's integers keep their types, so that the host's own arithmetic can wrap.
        self._scalar_type = rng.choice([None] * 20 + ["i1", "u1", "i2", "i4", "u4"])
        self._layout = "aos" if ".flat" in source else rng.choice(["aos", "soa"])
        self._is_large = rng.random() < 0.02  # More than one workgroup of a GPU.

    def calls(self):
        rng, found = self._rng, {}
        for count in (5, 2):
            tried = []
            for each in filter(None, (self._fitted(self._fresh()) for _ in range(3))):
                tried.append(each)
                if not each[2].ledger.faults:
                    break
            if not tried:
                break
            base = min(tried, key=lambda each: len(each[2].ledger.faults))
            near = [self._varied(base[0]) for _ in range(2 if base[2].ledger.faults else count)]
            shortened = rng.sample(self._arrays, min(len(self._arrays), count - 1))
            near += [self._resized(base[0], name, -1) for name in shortened]
            found |= {repr(each[0]): each[1:] for each in filter(None, [base, *near])}
        chosen = list(found.values())
        return chosen if rng.random() < 0.5 else rng.sample(chosen, len(chosen))

    def _fresh(self):
        rng = self._rng
        scalars = {name: rng.choice(SCALARS[name]) for name in SCALARS}
        if self._is_large:
            scalars["n"] = rng.choice([67, 130, 300])
        if rng.random() < 0.6:  # A stride that is just enough, or just not.
            scalars["s"] = scalars["m"] - rng.choice([0, 0, 1])
        extents = scalars["n"], scalars["m"], scalars["d"]
        shapes = {name: extents[: ARRAYS[name]] for name in self._arrays}
        shapes |= {name: (scalars["n"], 3) for name in _SHORT_ROWS if name in shapes}
        return _Recipe(scalars, shapes, rng.getrandbits(32))

    def _varied(self, recipe):
        rng = self._rng
        kind = rng.choices(["extent", "nudge", "extreme", "overlap"], [1.5, 4, 3, 1.5])[0]
        if kind == "overlap" and (offsets := self._overlapping(recipe.shapes)):
            return self._tried(replace(recipe, offsets=offsets))
        if kind in ("extent", "overlap") or not self._scalars:
            return self._resized(
                recipe, rng.choice(self._arrays), rng.choice([-1, -2, 1, 20, -9999])
            )
        name = rng.choice(self._scalars)
        value = recipe.scalars[name] + rng.choice([-1, 1])
        if kind == "extreme":
            huge = rng.choice([1, 1, -1]) * rng.choice(_HUGE) - rng.choice([0, 0, 1])
            value = type(value)(rng.choice([0, 0, -1, -2, -7] + [huge] * 4 * (name in "stk")))
        recipe = replace(recipe, scalars=recipe.scalars | {name: value})
        return self._fitted(recipe) if rng.random() < 0.6 else self._tried(recipe)

    def _resized(self, recipe, name, change):
        shape = list(recipe.shapes[name])
        axis = 0 if name in _SHORT_ROWS else self._rng.randrange(len(shape))
        shape[axis] = max(shape[axis] + change, 0)
        return self._tried(replace(recipe, shapes=recipe.shapes | {name: tuple(shape)}))

    def _overlapping(self, shapes):
        rng = self._rng
        alike = [name for name in self._arrays if name not in (*_VECTORS, "idx", "perm")]
        written = [name for name in alike if name in _WRITTEN]
        if len(alike) < 2 or not written:
            return None
        first = rng.choice(written)
        pair = rng.sample([first, rng.choice([name for name in alike if name != first])], 2)
        end = math.prod(shapes[pair[0]])
        return {
            pair[0]: 0,
            pair[1]: max(rng.choice([0, 0, 0, 1, 1, 2, 3, end // 2, end - 1, end]), 0),
        }

    def _fitted(self, recipe):
        """With each array as large as the call needs, and no larger."""
        for _ in range(3):
            if (tried := self._tried(recipe)) is None:
                return None
            reach = tried[2].ledger.reach
            shapes = {
                name: self._needed(name, shape, reach) for name, shape in recipe.shapes.items()
            }
            if shapes == recipe.shapes:
                break
            recipe = replace(recipe, shapes=shapes)
        return tried

    def _needed(self, name, shape, reach):
        needed = [reach.get((name, axis), -1) + 1 for axis in range(len(shape))]
        extents = [each or extent for each, extent in zip(needed, shape, strict=True)]
        extents[1:] = shape[1:] if name in _SHORT_ROWS else extents[1:]
        if flat := reach.get((name, -1), -1) + 1:
            row = math.prod(extents[1:]) * (3 if name in _VECTORS else 1)
            extents[0] = max(needed[0], -(-flat // max(row, 1)))
        return tuple(extents) if math.prod(extents) <= _MOST_ELEMENTS else shape

    def _tried(self, recipe):
        """The recipe, its call and the outcome, or None if that has no meaning."""
        call = {
            name: self._array(name, recipe) if name in ARRAYS else self._scalar(name, recipe)
            for name in self._parameters
        }
        if ends := [k + math.prod(recipe.shapes[name]) for name, k in recipe.offsets.items()]:
            call["_memory"] = Data(self._numbers("_memory", max(ends), recipe))
        try:
            return recipe, call, predict_call(self._source, call)
        except Invalid:
            return None

    def _scalar(self, name, recipe):
        value = recipe.scalars[name]
        is_typed = self._scalar_type and name in "mstk" and -(2**63) <= value < 2**63
        return np.array(value).astype(self._scalar_type)[()] if is_typed else value

    def _array(self, name, recipe):
        shape = recipe.shapes[name]
        if name in recipe.offsets:
            return Alias("_memory", recipe.offsets[name], shape)
        shape += (3,) * (name in _VECTORS)
        values = self._numbers(name, math.prod(shape), recipe).reshape(shape)
        return Data(values, self._layout if name in _VECTORS else None)

    def _numbers(self, name, count, recipe):
        """Apart from a permutation, a longer array starts with the numbers of a shorter one."""
        rng = random.Random(f"{name}{recipe.seed}")
        if name == "perm":
            return np.array(rng.sample(range(count), count), "i8").astype(self._index_type)
        if name == "idx":
            lowest, highest = rng.choice([0] * 6 + [-1]), rng.choice([1, 3, 6, 12])
            numbers = [rng.randint(lowest, highest) for _ in range(count)]
            return np.array(numbers, "i8").astype(self._index_type)
        numbers = [rng.randint(-999, 999) for _ in range(count)]
        return np.array(numbers, "i8").astype(self._type)
