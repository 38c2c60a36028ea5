"""A program with its arguments: what is generated, run and shrunk."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Data:
    """An array argument. With a `layout`, the last axis of `values` holds vector components."""

    values: np.ndarray
    layout: str | None = None

    def __repr__(self):
        layout = f", {self.layout!r}" if self.layout else ""
        return f"Data(np.array({self.values.tolist()}, np.{self.values.dtype}){layout})"


@dataclass(frozen=True)
class Alias:
    """The memory of the argument named `base`, from element `offset` on."""

    base: str
    offset: int = 0


@dataclass(frozen=True)
class Case:
    source: str  # A module whose kernel is called `main`.
    arguments: dict  # A number, `Data` or `Alias` for each parameter, in order.

    @property
    def arrays(self):
        return {name: each for name, each in self.arguments.items() if isinstance(each, Data)}

    def __str__(self):
        arguments = [f"{name} = {value!r}" for name, value in self.arguments.items()]
        return "\n".join([self.source.rstrip(), "", *arguments])
