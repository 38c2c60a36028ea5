"""Writing a graph of scalars as one device function, the step of a `sampling.Program`.

Its source is made of the templates of the primitives, and of numbered locals. Nothing that a
user wrote gets into it, neither names nor numbers, so expressions of one form share a kernel.
"""

import functools
import hashlib
import linecache
import math
import threading
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from tack.dataset.authoring import vectors
from tack.dataset.expressions import elementary, sampling
from tack.dataset.expressions.algebra import SYMMETRIC, Value
from tack.dataset.expressions.inputs import Input, Leaf
from tack.dataset.expressions.scalar_graph import (
    COMPARISONS,
    PRIMITIVES,
    Real,
    Scalar,
    needed_by,
    number_of,
)
from tack.lang.func import func
from tack.lang.internal import ScalarType, f32, intrinsics, primitives

_SAMPLERS = {"cells": "at_centre", "faces": "at_middle", "edges": "at_middle"}
_VISIBLE = {
    **vars(primitives),
    **vars(intrinsics),
    **vars(vectors),
    **vars(elementary),
    **vars(sampling),
}
_filing = threading.Lock()


class Step:
    """It computes `values` in the type `real` on the entities `on`, and stores or `adds` them.

    `numbers`, `arrays` and `views` list what its program must hold.
    """

    def __init__(self, values: list[Value], on: str, real: ScalarType, *, adds: bool) -> None:
        self.real, self._on = real, on
        self.numbers: list[float] = []
        self.arrays: list[Input] = []
        self.views: list[Input] = []
        self._lines: list[str] = []
        self._names: dict[Any, str] = {}
        self._regular = "1"
        for node in needed_by(part for value in values for part in value.parts):
            if node.op != "number":
                self._let(node, self._leaf(node.value) if node.op == "leaf" else self._call(node))
        stores = []
        for n, value in enumerate(values):
            parts, target = ", ".join(map(self._operand, value.parts)), f"p.outputs[{n}][k]"
            result = f"[{parts}]" if value.shape else parts
            stores.append(f"    {target} = {f'{target} + ' * adds}{result}")
        condition = self._regular if adds else "1"
        lines = [*self._lines, f"if {condition}:", *stores, f"return {condition}"]
        self.source = "def step(p, domain, c, j, m, k):\n" + "".join(f"    {x}\n" for x in lines)

    @property
    def function(self) -> Any:
        return _device_function(self.source, self.real)

    def _let(self, key: Any, text: str) -> str:
        if key not in self._names:
            self._names[key] = f"t{len(self._names)}"
            self._lines.append(f"{self._names[key]} = {text}")
        return self._names[key]

    def _operand(self, x: Real, *, is_single: bool = False) -> str:
        if (number := number_of(x)) is None:
            return self._names[x]
        if not isinstance(x, Scalar) and math.isfinite(number):
            return f"real({float(number)!r})"
        if (x, is_single) not in self._names:
            with np.errstate(over="ignore"):
                self.numbers.append(float(np.float32(number)) if is_single else number)
        return self._let((x, is_single), f"p.numbers[{len(self.numbers) - 1}]")

    def _call(self, node: Scalar) -> str:
        # `T <= 0.3` must hold for an f32 of 0.3, whatever else makes the expression f64.
        is_single = node.op in COMPARISONS and any(
            isinstance(x, Scalar) and x.op == "leaf" and x.value.input.dtype is f32
            for x in node.args
        )
        args = [self._operand(arg, is_single=is_single) for arg in node.args]
        return PRIMITIVES[node.op].source.format(*args, all=f"[{', '.join(args)}]")

    def _leaf(self, leaf: Leaf) -> str:
        input, component, axes = leaf
        if not axes and input.place.on == self._on:
            text = self._let((input, 0), f"p.arrays[{_position(self.arrays, input)}][k]")
        else:
            view = f"p.views[{_position(self.views, input)}]"
            if not axes:
                sampler = _SAMPLERS.get(self._on, "at_corner")
                text = self._let((input, 0), f"{sampler}(domain, {view}, c, j)")
            else:
                slopes = self._let((input, 1), f"cell_gradient(domain, {view}, c, m)")
                self._regular, text = f"{slopes}[0]", f"{slopes}[{1 + axes[0]}]"
            if len(axes) == 2:
                curvatures = self._let((input, 2), f"curvatures(domain, {view}, c, m)")
                text = f"{curvatures}[{SYMMETRIC.index(axes)}]"
        return f"real({text}[{component}])" if input.shape else f"real({text})"


def _position(inputs: list[Input], input: Input) -> int:
    if input not in inputs:
        inputs.append(input)
    return inputs.index(input)


@functools.lru_cache(maxsize=256)
def _device_function(source: str, real: ScalarType) -> Any:
    """Tack compiles from a function's text, which `linecache` holds while `func` reads it."""
    file = f"<expression {hashlib.sha256(source.encode()).hexdigest()[:16]} {real.name}>"
    [code] = [x for x in compile(source, file, "exec").co_consts if isinstance(x, CodeType)]
    with _filing:
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        try:
            return func(FunctionType(code, {**_VISIBLE, "real": real}))
        finally:
            linecache.cache.pop(file, None)
