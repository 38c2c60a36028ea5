"""The front end's entry points: walk a function until its types settle."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tack.frontend.errors import Untyped
from tack.frontend.evaluator.context import Context, Findings, Frame
from tack.frontend.evaluator.flow import Flow
from tack.frontend.evaluator.generators import fold_generator
from tack.frontend.evaluator.inlining import run_frame
from tack.frontend.evaluator.outside_names import Names
from tack.frontend.evaluator.parameters import Parameters, precision_of
from tack.frontend.evaluator.printing import print_call
from tack.frontend.evaluator.statements import run_body
from tack.frontend.evaluator.unrolling import comprehend
from tack.frontend.evaluator.variables import Inference
from tack.frontend.options import Options
from tack.frontend.outline import check_outline
from tack.frontend.signature import RESULT_PLACE, Spec
from tack.frontend.source.definition import Definition, DeviceFunction
from tack.frontend.values.complex_numbers import ComplexScalars
from tack.frontend.values.components import Components
from tack.frontend.values.exporting import export
from tack.frontend.values.indexing import Memory
from tack.frontend.values.kinds import ArrayRef, Number, Tensor, Value
from tack.frontend.values.linear_algebra import LinearAlgebra
from tack.frontend.values.local_arrays import cleared_in_loops
from tack.frontend.values.requiring import as_scalar, describe, flat_hint
from tack.frontend.values.segments import in_segments
from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.diagnostics import InternalError
from tack.ir.passes import optimize_routine
from tack.ir.passes.complex_pairs import split_complex
from tack.ir.passes.locks import order_locks
from tack.ir.types import ScalarType, bool_, boolean, f32, f64, i32


@dataclass(frozen=True, slots=True)
class Lowered:
    """A kernel's IR for one signature, before any pass."""

    body: ir.Body
    result: ir.Buffer | None
    pinned: dict[int, int | float]  # It is valid only while these scalar slots hold these values.


def lower_kernel(
    kernel: Definition,
    result_type: ScalarType | None,
    signature: Sequence[Spec],
    scalar_arguments: Sequence[int | float],
    options: Options,
) -> Lowered:
    precision = options.precision or precision_of(signature, result_type)
    kernel.check()
    if options.parallel:
        check_outline(kernel)

    def arguments(scalars: ComplexScalars, names: Names) -> list[Value]:
        return Parameters(scalars, names).values(list(kernel.scopes.parameters), signature)

    cx, value = _settle(kernel, arguments, precision, options, scalar_arguments)
    result = None
    if result_type is not None:
        result_type = cx.scalars.resolved(result_type)
        type = result_type if result_type is bool_ else result_type.loaded
        result = ir.Buffer(type.accessed, "result", ir.Space.SCRATCH, size=1, declared=type)
        with cx.at(kernel.source.tree.body[-1]):
            number = as_scalar(value, "a kernel's result")
            converted = cx.scalars.convert(cx.scalars.cast(number, result_type), result.element)
            cx.builder.store(result, ir.const(i32, 0), converted)
    elif isinstance(words := cx.names.hidden.get(RESULT_PLACE), ArrayRef):
        with cx.at(kernel.source.tree.body[-1]):
            export(cx.scalars, value, words.buffers[0])
    memory = cx.memory
    body = cleared_in_loops(cx.builder.scope.body, memory.early_arrays)
    if options.parallel and cx.findings.generators:
        body = in_segments(body, cx.findings.generators)
    if memory.has_swaps:
        body = order_locks(body)
    body, result = split_complex(body, result)
    return Lowered(body, result, memory.pinned)


def returned_type(
    function: Definition, signature: Sequence[Spec], scalar_arguments: Sequence[int | float]
) -> tuple[ScalarType, tuple[int, ...], ScalarType]:
    """The components' type and the shape of a device function's result, and the precision used."""
    precision = precision_of(signature, None)

    def arguments(scalars: ComplexScalars, names: Names) -> list[Value]:
        return Parameters(scalars, names).values(list(function.scopes.parameters), signature)

    cx, value = _settle(function, arguments, precision, Options(parallel=False), scalar_arguments)
    if not isinstance(value, (Number, Tensor)):
        raise TypeError(
            f"the function must return a scalar, a vector or a matrix, not {describe(value)}"
        )
    shape, items = (value.shape, value.items) if isinstance(value, Tensor) else ((), (value,))
    if all(_is_truth(each.value, cx.builder.scope.body) for each in items):
        return bool_, shape, precision
    is_weak = all(each.is_weak for each in items if each.type.is_float)
    type = cx.scalars.common_type(items)
    return precision if type.is_float and is_weak else type, shape, precision


def _is_truth(value: ir.Value, body: ir.Body, seen: tuple[ir.Local, ...] = ()) -> bool:
    """Whether it comes from comparisons. Beside those, a local may be given `True` or `False`."""
    match value:
        case ir.Op("cast", _, (operand,)):
            return operand.type is boolean and value.type is i32
        case ir.Op("and" | "or" | "xor", _, operands):
            return all(_is_truth(each, body, seen) for each in operands)
        case ir.Read(local) if local not in seen:
            stores = (n for n in ir.walk(body) if isinstance(n, (ir.Declare, ir.Assign)))
            given = [n.value for n in stores if n.local is local]
            given = [x for x in given if not (isinstance(x, ir.Const) and x.value in (0, 1))]
            return bool(given) and all(_is_truth(each, body, (*seen, local)) for each in given)
    return False


_routines_under_way: set[tuple[DeviceFunction, tuple[ScalarType, ...]]] = set()


@functools.cache
def compile_routine(function: DeviceFunction, types: tuple[ScalarType, ...]) -> ir.Routine:
    definition = function._definition
    pairs = enumerate(zip(definition.scopes.parameters, types, strict=True))
    params = tuple(ir.Param(type, slot, name) for slot, (name, type) in pairs)
    arguments = [Number(param) for param in params]
    precision = f64 if f64 in types else f32
    options = Options(check_bounds=False)
    if (function, types) in _routines_under_way:
        raise InternalError(f"the routine {definition.name} calls itself")
    _routines_under_way.add((function, types))
    try:
        cx, value = _settle(definition, lambda *_: arguments, precision, options)
    finally:
        _routines_under_way.remove((function, types))
    if any(isinstance(node, ir.Check) for node in ir.walk(cx.builder.scope.body)):
        raise InternalError(f"the routine {definition.name} may lack a `return` or a local's value")
    result = cx.builder.declare("result", as_scalar(value, "a routine's result").value)
    body, is_cold = cx.builder.scope.body, function._linkage == "cold"
    parts = [compile_routine(each, types) for each in function._shortcut]
    shortcut = ir.Shortcut(*parts) if parts else None
    return optimize_routine(ir.Routine(definition.name, params, body, result, is_cold, shortcut))


def _settle(
    definition: Definition,
    arguments: Callable[[ComplexScalars, Names], Sequence[Value]],
    precision: ScalarType,
    options: Options,
    scalar_arguments: Sequence[int | float] = (),
) -> tuple[Context, Value]:
    """The last walk's context and result. Errors count only once no type can change any more."""
    inference, names = Inference(precision), Names()
    while True:
        inference.begin_walk()
        scalars, flow = ComplexScalars(Builder(), compile_routine, precision), Flow()
        cx = Context(
            scalars.builder,
            scalars,
            Memory(scalars, scalar_arguments, checks_bounds=options.check_bounds),
            Components(scalars, checks_bounds=options.check_bounds),
            LinearAlgebra(scalars),
            names,
            inference,
            flow,
            Findings(),
            is_serial=not options.parallel,
            run_body=run_body,
            fold_generator=fold_generator,
            comprehend=comprehend,
            print_call=print_call,
            frame=Frame(definition, inference.root, arguments(scalars, names), flow.fork()),
        )
        value, errors = None, cx.findings.errors
        with cx.holding_errors():
            value = run_frame(cx)
            for history in inference.histories if not errors else ():
                history.refuse_lost_change()
        if inference.is_settled(had_errors=bool(errors)):
            break
    if errors:
        # A local usually lacks a type because of another error, which is the one to report.
        error = min(errors, key=lambda error: isinstance(error, Untyped))
        rows = [row for line, row in cx.memory.vector_rows.items() if line <= error.span.line]
        if rows and "vector" in error.problem and ".flat" not in error.hint:
            error.hint += f". Note that {flat_hint(rows[-1])}"
        if "constant" in error.problem + error.hint:
            error.hint += names.constant_hint(error.span.excerpt)
        raise error
    return cx, value
