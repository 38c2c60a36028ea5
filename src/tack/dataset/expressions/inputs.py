"""The fields that a kernel reads, described in a way that serves any dataset like the first."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from tack.arrays.operands import element_of
from tack.dataset.analysis.gradients import gradients
from tack.dataset.authoring.field_types import without_rows
from tack.dataset.dataset import DataSet
from tack.dataset.expressions.terms import Term
from tack.dataset.field import Field
from tack.dataset.placement import widest_real
from tack.dataset.spaces import H1, L2, Constant, Space, Values
from tack.dataset.topology import Topology
from tack.lang.elements import parts_of
from tack.lang.internal import ScalarType, f32


class Place(NamedTuple):
    """A space without its topology."""

    on: str
    kind: Any
    arguments: tuple[Any, ...] = ()

    @staticmethod
    def of(space: Space) -> "Place":
        return Place(space.on, type(space), space._arguments)

    @staticmethod
    def named(on: str, is_oriented: bool = False) -> "Place":
        if on in ("faces", "edges"):
            return Place(on, Values, (on, is_oriented))
        return Place(on, {"points": H1, "cells": Constant, "corners": L2}[on])

    @property
    def is_oriented(self) -> bool:
        return self.kind is Values and bool(self.arguments[1])

    def space(self, topology: Topology) -> Space:
        space: Space = self.kind(topology, *self.arguments)
        return space


@dataclass(eq=False)
class Input:
    """`term` is where the expression first mentions it, and `label` what errors call it."""

    term: Term
    label: str
    place: Place
    shape: tuple[int, ...]
    dtype: ScalarType
    fetch: Callable[["Fetcher"], Field]
    gradient: "Input | None" = None  # In the place of that of the cells' interpolation.
    is_derivative: bool = False

    @staticmethod
    def like(field: Field, term: Term, label: str, fetch: Callable[["Fetcher"], Any]) -> "Input":
        dtype, shape = parts_of(element_of(field.values))
        result = Input(term, label, Place.of(field.space), shape, dtype, fetch)
        if field.gradient is not None:
            result.gradient = Input.like(
                field.gradient, term, f"the gradient of {label}", lambda get: fetch(get).gradient
            )
        return result

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def reconstructed(self, geometry: ScalarType, at: str) -> "Input":
        """The gradient of cell data, which comes from the neighbouring cells."""
        return Input(
            self.term,
            f"the gradient of {self.label}",
            Place.named(at),
            (3 * self.width,),
            geometry if self.dtype is f32 else self.dtype,
            lambda get: gradients(get.data, get(self), at),
            is_derivative=True,
        )


class Leaf(NamedTuple):
    """One component of an input, differentiated along each of `axes` within the cell."""

    input: Input
    component: int
    axes: tuple[int, ...] = ()


class Fetcher:
    """Gets each input once from one dataset, with its matrices as vectors."""

    def __init__(self, data: DataSet) -> None:
        self.data = data
        self._fields: dict[Input, Field] = {}

    def __call__(self, input: Input) -> Field:
        if input not in self._fields:
            field = input.fetch(self)
            self._fields[input] = Field(field.space, without_rows(field.values, self.data.device))
        return self._fields[input]


class Setting:
    """A dataset, and what a plan depends on in it.

    Fields know their topology but no positions, so without `has_geometry` those are a stand-in.
    """

    def __init__(self, data: DataSet, *, has_geometry: bool = True) -> None:
        self.data, self.has_geometry = data, has_geometry
        self.widest = widest_real(data.device)
        self.is_solid = all(shape.DIMENSION == 3 for shape in data.topology.shapes)

    @cached_property
    def facts(self) -> tuple[Any, ...]:
        data = self.data
        fields = tuple((name, _facts_of(field)) for name, field in data._fields.pairs())
        return self.widest, self.is_solid, data.origin, _facts_of(data.geometry), fields


def _facts_of(field: Field | None) -> Any:
    if field is None or field._formula is not None:
        return field and field._formula
    labels = field.component_names, field.strings is None
    return Place.of(field.space), element_of(field.values), labels, _facts_of(field.gradient)
