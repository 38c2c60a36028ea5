"""The front end's entry points: walk a function until its types settle."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tack.frontend.arguments import Parameters, precision_of
from tack.frontend.definition import Definition, DeviceFunction
from tack.frontend.errors import Untyped
from tack.frontend.local_arrays import cleared_in_loops
from tack.frontend.memory import Memory
from tack.frontend.names import Names
from tack.frontend.options import Options
from tack.frontend.outline import check_outline
from tack.frontend.scalars import Scalars
from tack.frontend.signature import Spec
from tack.frontend.statements import Evaluator
from tack.frontend.values import Number, Value, as_scalar, flat_hint
from tack.frontend.variables import Inference
from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.diagnostics import Span
from tack.ir.passes import optimize_routine
from tack.ir.types import ScalarType, f32, f64, i32


@dataclass(frozen=True, slots=True)
class Lowered:
    """A kernel's IR for one signature, before any pass."""

    body: ir.Body
    result: ir.Buffer | None
    pinned: dict[int, int | float]  # It is valid only while these scalar slots hold these values.
    workgroup_use: Span | None  # The first, even in dead code.


def lower_kernel(
    kernel: Definition,
    result_type: ScalarType | None,
    signature: Sequence[Spec],
    scalar_arguments: Sequence[int | float],
    options: Options,
) -> Lowered:
    names, precision = Names(), options.precision or precision_of(signature, result_type)
    kernel.check()
    if options.parallel:
        check_outline(kernel)

    def arguments(scalars: Scalars) -> list[Value]:
        pairs = zip(kernel.scopes.parameters, signature, strict=True)
        return list(itertools.starmap(Parameters(scalars).value, pairs))

    evaluator, value = _settle(kernel, arguments, precision, names, options, scalar_arguments)
    result = None
    if result_type is not None:
        result_type = evaluator.scalars.resolved(result_type)
        result = ir.Buffer(result_type, "result", ir.Space.SCRATCH, size=1)
        with evaluator.at(kernel.source.tree.body[-1]):
            number = as_scalar(value, "a kernel's result")
            converted = evaluator.scalars.convert(number, result.element)
            evaluator.builder.store(result, ir.const(i32, 0), converted)
    memory = evaluator.memory
    body = cleared_in_loops(evaluator.builder.scope.body, memory.early_arrays)
    return Lowered(body, result, memory.pinned, evaluator.workgroup_use)


@functools.cache
def compile_routine(function: DeviceFunction, types: tuple[ScalarType, ...]) -> ir.Routine:
    definition = function._definition
    pairs = enumerate(zip(definition.scopes.parameters, types, strict=True))
    params = tuple(ir.Param(type, slot, name) for slot, (name, type) in pairs)
    arguments = [Number(param) for param in params]
    precision = f64 if f64 in types else f32
    options = Options(check_bounds=False)
    evaluator, value = _settle(definition, lambda _: arguments, precision, Names(), options)
    result = evaluator.builder.declare("result", as_scalar(value, "a routine's result").value)
    body, is_cold = evaluator.builder.scope.body, function._linkage == "cold"
    return optimize_routine(ir.Routine(definition.name, params, body, result, is_cold))


def _settle(
    definition: Definition,
    arguments: Callable[[Scalars], Sequence[Value]],
    precision: ScalarType,
    names: Names,
    options: Options,
    scalar_arguments: Sequence[int | float] = (),
) -> tuple[Evaluator, Value]:
    """The last walk's evaluator and result. Errors count only once no type can change any more."""
    inference = Inference(precision)
    while True:
        inference.begin_walk()
        scalars = Scalars(Builder(), compile_routine, precision)
        memory = Memory(scalars, scalar_arguments, checks_bounds=options.check_bounds)
        evaluator = Evaluator(scalars, memory, inference, names, is_serial=not options.parallel)
        value = None
        with evaluator.holding_errors():
            value = evaluator.inline(definition, inference.root, arguments(scalars), None)
        if inference.is_settled(had_errors=bool(evaluator.errors)):
            break
    if evaluator.errors:
        # A read of an untyped local is usually the echo of another error.
        error = min(evaluator.errors, key=lambda error: isinstance(error, Untyped))
        rows = [row for line, row in memory.vector_rows.items() if line <= error.span.line]
        if rows and "vector" in error.problem and ".flat" not in error.hint:
            error.hint += f". Note that {flat_hint(rows[-1])}"
        raise error
    return evaluator, value
