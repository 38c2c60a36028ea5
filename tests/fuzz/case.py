"""A program with the arguments of its calls: what is generated, run and shrunk."""

from dataclasses import dataclass

import numpy as np

from fuzz.oracle.cuts import Cut


@dataclass(frozen=True)
class Data:
    """An array argument. With a `layout`, the last axis of `values` holds vector components."""

    values: np.ndarray
    layout: str | None = None

    def __repr__(self):
        values, layout = self.values, f", {self.layout!r}" if self.layout else ""
        if not values.size:
            return f"Data(np.zeros({values.shape}, np.{values.dtype}){layout})"
        return f"Data(np.array({values.tolist()}, np.{values.dtype}){layout})"


@dataclass(frozen=True)
class Alias:
    """The memory of `base`, from element `offset` on: all the rest, or as much as `shape` takes.

    With a `cut`, it is that view of all of `base` instead.
    """

    base: str
    offset: int = 0
    shape: tuple | None = None
    cut: Cut | None = None


@dataclass(frozen=True)
class Records:
    """An array of the module's struct class `cls`. With the layout "one", its first element."""

    cls: str
    layout: str
    bases: tuple  # Each leaf's dotted name, with the name of its `Data`.


@dataclass(frozen=True)
class Case:
    """A call has a number, `Data`, `Alias` or `Records` for each parameter, in order.

    It may also have `Data` whose name starts with an underscore, which only its aliases reach.
    """

    source: str  # A module whose kernel is called `main`.
    calls: tuple
    is_hot: bool = False  # Its calls are repeated until they take the native path.

    def __str__(self):
        lines = [self.source.rstrip()]
        for call in self.calls:
            lines += ["", *(f"{name} = {value!r}" for name, value in call.items())]
        return "\n".join(lines + ["", "# These calls are repeated."] * self.is_hot)


def arrays_of(call):
    return {name: each for name, each in call.items() if isinstance(each, Data)}


def parameters_of(call):
    return [name for name in call if not name.startswith("_")]


def is_outer(name):
    """Whether the kernel reads it as a global, and has no such parameter."""
    return name.startswith("outer_")


def only(call, names):
    """The call with just these parameters, and the memory that they are aliases of."""
    bases = {each.base for name, each in call.items() if name in names and isinstance(each, Alias)}
    kept = [each for name, each in call.items() if name in names and isinstance(each, Records)]
    bases |= {base for each in kept for _, base in each.bases}
    return {name: each for name, each in call.items() if name in names or name in bases}
