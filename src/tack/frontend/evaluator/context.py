"""The context that every part of the evaluator is given, and calls `cx`.

A *walk* is one reading of a kernel from top to bottom, with every call inlined. It is repeated
until the types of the locals settle.
"""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import MappingProxyType, TracebackType
from typing import NamedTuple

from tack.frontend.errors import LimitExceeded, Misuse
from tack.frontend.evaluator.flow import Flow, Fork
from tack.frontend.evaluator.outside_names import Names
from tack.frontend.evaluator.variables import Inference, Site, Variable
from tack.frontend.source.definition import Definition
from tack.frontend.source.scopes import Binding
from tack.frontend.values.complex_numbers import ComplexScalars
from tack.frontend.values.components import Components
from tack.frontend.values.indexing import Changes, Memory
from tack.frontend.values.kinds import Value
from tack.frontend.values.linear_algebra import LinearAlgebra
from tack.frontend.values.segments import Folds
from tack.ir import nodes as ir
from tack.ir.builder import Builder, Scope
from tack.ir.diagnostics import Diagnostic, Span

# Stands for the local that collects what a function returns. It counts as assigned more than once,
# so that it is a real local and not just a name for one value.
RESULT = Binding("return", assignments=2, is_result=True)


@dataclass(frozen=True, slots=True)
class Loop:
    """Where `continue` and `break` go, in the IR and in the `Flow`."""

    next_round: ir.Label
    end: ir.Label | None  # None in a parallel loop.
    to_next_round: Fork
    to_end: Fork


@dataclass(eq=False, slots=True)
class Frame:
    """The kernel, or one inlined call, during one walk."""

    definition: Definition
    site: Site
    arguments: Sequence[Value]
    to_end: Fork
    caller: "Frame | None" = None
    call: Span | None = None
    depth: int = 0
    scope: Scope = field(default_factory=Scope)
    end: ir.Label = field(default_factory=lambda: ir.Label("return"))
    variables: dict[Binding, Variable] = field(default_factory=dict)
    declarations: list[ir.Statement] = field(default_factory=list)
    returns_a_value: bool | None = None  # None until the first `return`.
    has_sure_result: bool = False  # The first `return` always runs, and gives `sure_result`.
    sure_result: Value = None


@dataclass(eq=False, slots=True)
class Findings:
    """What one walk has come across so far."""

    errors: list[Diagnostic] = field(default_factory=list)
    calls_inlined: int = 0
    rounds_unrolled: int = 0
    generators: dict[ir.For, Folds] = field(default_factory=dict)  # By the outermost loop of each.


class Context(NamedTuple):
    """It never changes. Code that is nested in a call, a loop or a branch gets a changed copy."""

    # These are the same throughout a walk.
    builder: Builder
    scalars: ComplexScalars
    memory: Memory
    components: Components
    algebra: LinearAlgebra
    names: Names
    inference: Inference
    flow: Flow
    findings: Findings
    is_serial: bool  # Whether the kernel has `parallel=False`.
    # Calls and loops hold statements, which hold calls and loops. These spare import cycles.
    run_body: "Callable[[Context, list[ast.stmt]], None]"
    fold_generator: "Callable[[Context, ast.Call, str], Value]"
    comprehend: "Callable[[Context, ast.ListComp], list[Value]]"
    print_call: "Callable[[Context, ast.Call], None]"

    # These say where the node at hand stands.
    frame: Frame
    loop: Loop | None = None  # The innermost in this frame.
    outermost: Scope | None = None  # Of a round that unrolls into the body of the kernel itself.
    is_optional: bool = False  # Whether it might be skipped, as after an `and`.
    changes: Changes = MappingProxyType({})  # Those of the `+=` whose result is being stored.

    def optional(self) -> "Context":
        return self._replace(is_optional=True)

    @contextmanager
    def holding_errors(self) -> Iterator[None]:
        """An error may come from a type that has yet to widen, so note it and read on."""
        try:
            yield
        except LimitExceeded:
            raise
        except Diagnostic as error:
            self.findings.errors.append(error.with_traceback(None))

    @property
    def is_parallel(self) -> bool:
        """Whether a parallel loop is around the statement at hand."""
        return self.flow.iteration is not None

    def span(self, node: ast.expr | ast.stmt) -> Span:
        frame = self.frame
        if frame.definition.is_library and frame.call is not None:
            return frame.call  # What goes wrong in Tack's own functions is the caller's to fix.
        return frame.definition.source.span(node, frame.call)

    def at(self, node: ast.expr | ast.stmt) -> "Location":
        return Location(self.builder, self.span(node))


class Location:
    """Within it, new IR nodes and refusals belong to one span.

    Every node of the tree enters one, which is too often for a `contextmanager`.
    """

    __slots__ = ("_builder", "_outer", "_span")

    def __init__(self, builder: Builder, span: Span) -> None:
        self._builder, self._span, self._outer = builder, span, builder.span

    def __enter__(self) -> None:
        self._builder.span = self._span

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._builder.span = self._outer
        if isinstance(error, Misuse):
            raise error.at(self._span) from None
