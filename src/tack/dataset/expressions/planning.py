"""Deciding where results lie, in which type and by which kernel, and then running that."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from tack.algorithms.allocation import new_array
from tack.dataset.analysis.project import mean_around_points, project
from tack.dataset.authoring.launch import view_of
from tack.dataset.dataset import DataSet
from tack.dataset.expressions.algebra import Value
from tack.dataset.expressions.functions import STAGES
from tack.dataset.expressions.inputs import Fetcher, Input, Leaf, Place, Setting
from tack.dataset.expressions.sampling import Program, run_in_place, run_within
from tack.dataset.expressions.scalar_graph import Scalar, needed_by
from tack.dataset.expressions.scalarizing import Lowering
from tack.dataset.expressions.stages import net_flux, on_side
from tack.dataset.expressions.step_source import Step
from tack.dataset.expressions.terms import Term
from tack.dataset.field import Field
from tack.dataset.spaces import Constant
from tack.lang.creation import array, zeros
from tack.lang.elements import DType, element_type
from tack.lang.internal import ScalarType, f32, f64
from tack.lang.ndarray import Array

MOST_STAGES = 64

# Where each place can read values from. Points can also take those of cells, by averaging.
_READABLE = {
    "points": ("points",),
    "cells": ("points", "cells", "corners"),
    "corners": ("points", "cells", "corners"),
    "faces": ("points", "faces"),
    "edges": ("points", "edges"),
}
_ODD = "neg", "add", "sub", "select", "sin", "tan", "asin", "atan", "sinh", "tanh"


class Result(NamedTuple):
    value: Value
    leaves: list[Leaf]
    place: Place
    real: ScalarType
    is_averaged: bool  # Over the cells around each point.
    has_derivative: bool

    @property
    def element(self) -> DType:
        return element_type(self.real, self.value.shape)


class Plan:
    """For terms whose names are resolved. It serves each dataset with the setting's facts.

    `at` is a `Place`, the name of some entities, or None to follow the inputs.
    `stages` counts those of the whole expression.
    """

    def __init__(
        self,
        terms: list[Term],
        setting: Setting,
        at: Place | str | None,
        *,
        may_average: bool = False,
        stages: Iterator[int] | None = None,
    ) -> None:
        on = at.on if isinstance(at, Place) else at
        stage = partial(_stage, setting, stages or itertools.count())
        lowering = Lowering(setting, on or "points", stage, may_average and on == "points")
        self.results = [
            _result(value, lowering, setting, at, may_average) for value in lowering.values(terms)
        ]

    @cached_property
    def _steps(self) -> list[tuple[list[int], Step]]:
        """One, unless results differ in their type or in the cells over which they average."""
        groups: dict[Any, list[int]] = {}
        for n, x in enumerate(self.results):
            key = x.place.on, x.real, x.is_averaged, x.is_averaged and x.has_derivative
            groups.setdefault(key, []).append(n)
        return [
            (members, Step([self.results[n].value for n in members], on, real, adds=adds))
            for (on, real, adds, _), members in groups.items()
        ]

    def run(self, data: DataSet) -> list[Field]:
        get = Fetcher(data)
        fields: dict[int, Field] = {}
        for members, step in self._steps:
            computed = _run(step, [self.results[n] for n in members], get)
            fields.update(zip(members, computed, strict=True))
        return [fields[n] for n in range(len(self.results))]

    def only_field(self, get: Fetcher) -> Field:
        """The one result, for another kernel to read. If it is just a field, it is not copied."""
        [result] = self.results
        leaves = [x.value for x in result.value.parts if isinstance(x, Scalar) and x.op == "leaf"]
        if len(leaves) == len(result.value.parts):
            input = leaves[0].input
            is_whole = leaves == [Leaf(input, k) for k in range(input.width)]
            is_alike = (input.dtype, input.shape) == (result.real, result.value.shape)
            if is_whole and is_alike and input.place.on == result.place.on:
                return get(input)
        return self.run(get.data)[0]


def _result(
    value: Value, lowering: Lowering, setting: Setting, at: Place | str | None, may_average: bool
) -> Result:
    nodes = needed_by(value.parts)
    leaves: list[Leaf] = [node.value for node in nodes if node.op == "leaf"]
    at = at or _natural_place(leaves)
    on = at.on if isinstance(at, Place) else at
    place = at if isinstance(at, Place) else Place.named(on, _is_oriented(value, nodes))
    is_averaged = False
    for leaf in leaves:
        source = "corners" if leaf.axes else leaf.input.place.on
        if source not in _READABLE[on]:
            is_averaged = may_average and on == "points" and source in _READABLE["cells"]
            if not is_averaged:
                term = lowering.differentiated[leaf.input] if leaf.axes else leaf.input.term
                raise term.error(_misplaced(leaf, on))
    # An f32 would round the products of even 16-bit integers.
    types = {x.input.dtype if x.input.dtype.is_float else setting.widest for x in leaves}
    if not leaves or any(leaf.axes for leaf in leaves):
        types.add(setting.data.dtype)
    has_derivative = any(leaf.axes or leaf.input.is_derivative for leaf in leaves)
    return Result(value, leaves, place, f64 if f64 in types else f32, is_averaged, has_derivative)


def _natural_place(leaves: list[Leaf]) -> Place | str:
    """That of the inputs, if they agree. Derivatives are taken at the centres of cells."""
    places = {Place.named("cells") if leaf.axes else leaf.input.place for leaf in leaves}
    entities = {place.on for place in places}
    on = next((x for x in ("faces", "edges", "corners", "cells") if x in entities), "points")
    return places.pop() if len(places) == 1 and on not in ("faces", "edges") else on


def _is_oriented(value: Value, nodes: list[Scalar]) -> bool:
    """Whether the value changes sign when its face or edge is turned round."""
    odd: set[Any] = set()
    for node in nodes:
        count = sum(arg in odd for arg in node.args[node.op == "select" :])
        if node.op == "leaf":
            is_odd = node.value.input.place.is_oriented
        else:
            is_odd = count == 1 if node.op in ("mul", "div") else count and node.op in _ODD
        odd.update([node] if is_odd else [])
    return not odd.isdisjoint(value.parts)


def _misplaced(leaf: Leaf, on: str) -> str:
    label, source = leaf.input.label, leaf.input.place.on
    if source in ("faces", "edges"):
        hint = ": fsum(...) adds it up for each cell" if source == "faces" else ""
        return f"{label} is on the {source}, and has no value on the {on}{hint}"
    hints = {
        "points": "average with project=True or points(...)",
        "faces": "choose a side with owner(...) or neighbor(...)",
        "edges": "average with points(...)",
    }
    subject = f"a derivative of {label}" if leaf.axes else label
    return f"{subject} is discontinuous between cells, so has no value on the {on}: {hints[on]}"


def _stage(setting: Setting, stages: Iterator[int], term: Term) -> Input:
    if next(stages) >= MOST_STAGES:
        raise term.error(f"the expression has more than {MOST_STAGES} of {', '.join(STAGES)}")
    make = partial(Plan, list(term.args), setting, stages=stages)
    move: Callable[[DataSet, Field], Field]
    if term.op == "points":
        plan, on, move = make("points", may_average=True), "points", lambda _, field: field
    elif term.op == "fsum":
        plan, on, move = make("faces"), "cells", net_flux
    elif term.op == "cells":
        plan, on = make(None), "cells"
        move = partial(project, space=Constant, average="nodes")
        if plan.results[0].place.on in ("faces", "edges"):
            make("cells")  # This raises the error that names the field.
    else:
        plan, on, move = make("cells"), "faces", partial(on_side, side=int(term.op == "neighbor"))
    [result] = plan.results
    return Input(
        term,
        f"{term.op}(...)",
        Place.named(on),
        result.value.shape,
        result.real,
        lambda get: move(get.data, plan.only_field(get)),
    )


def _run(step: Step, results: list[Result], get: Fetcher) -> list[Field]:
    data, first, real = get.data, results[0], step.real
    spaces, device = [result.place.space(data.topology) for result in results], data.device
    size, outputs = spaces[0].size, []
    for result in results:
        element = element_type(real, (math.prod(result.value.shape),) * bool(result.value.shape))
        is_sum = first.is_averaged
        outputs.append(
            zeros(size, element, device=device) if is_sum else new_array(size, element, device)
        )
    with np.errstate(over="ignore"):
        numbers = np.array(step.numbers, np.float64).astype(real.numpy_dtype)

    def view(input: Input, domain: Any) -> Any:
        result: Any = view_of(get(input), domain)
        result.real = real
        return result

    program = partial(
        Program,
        step.function,
        numbers=array(numbers, real, device=device) if step.numbers else None,
        arrays=tuple(get(input).values for input in step.arrays),
        outputs=tuple(outputs),
    )

    def program_for(domain: Any) -> Program:
        return program(views=tuple(view(input, domain) for input in step.views))

    if first.is_averaged:
        mean_around_points(data, program_for, outputs, first.has_derivative)
    elif step.views:
        run_within(data, first.place.on, program_for)
    else:
        run_in_place(program(), size)
    return [
        Field(space, Array(result.element, (size,), output._only_buffer(), True, device))
        for space, result, output in zip(spaces, results, outputs, strict=True)
    ]
