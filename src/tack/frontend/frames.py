"""The state of one walk over a kernel, and of each function inlined during it."""

import ast
from dataclasses import dataclass, field
from types import TracebackType

from tack.frontend.builtins import builtin_rules
from tack.frontend.components import Components
from tack.frontend.definition import Definition
from tack.frontend.errors import Misuse
from tack.frontend.flow import Flow, Fork
from tack.frontend.linear_algebra import LinearAlgebra
from tack.frontend.memory import Memory
from tack.frontend.names import Names
from tack.frontend.scalars import Scalars
from tack.frontend.scopes import Binding
from tack.frontend.values import ObjectRef, Value
from tack.frontend.variables import Inference, Site, Variable
from tack.ir import nodes as ir
from tack.ir.builder import Builder, Scope
from tack.ir.diagnostics import Diagnostic, Span

# Stands for the local that collects what a function returns. It counts as assigned more than once,
# so that it is a real local and not just a name for one value.
RESULT = Binding("return", assignments=2, is_result=True)


@dataclass(frozen=True, slots=True)
class LoopLabels:
    next_round: ir.Label
    end: ir.Label | None  # None in a parallel loop.
    to_next_round: Fork
    to_end: Fork


@dataclass(eq=False, slots=True)
class Frame:
    definition: Definition
    site: Site
    caller: "Frame | None"
    call: Span | None
    depth: int
    scope: Scope
    objects: list[ObjectRef]  # Those among the arguments.
    to_end: Fork
    end: ir.Label = field(default_factory=lambda: ir.Label("return"))
    variables: dict[Binding, Variable] = field(default_factory=dict)
    declarations: list[ir.Statement] = field(default_factory=list)
    loops: list[LoopLabels] = field(default_factory=list)
    returns_a_value: bool | None = None  # None until the first `return`.
    has_sure_result: bool = False  # The first `return` always runs, and gives `sure_result`.
    sure_result: Value = None


class Walk:
    """What the expression and statement evaluators share."""

    frame: Frame

    def __init__(
        self,
        scalars: Scalars,
        memory: Memory,
        inference: Inference,
        names: Names,
        *,
        is_serial: bool,
    ) -> None:
        self.builder = scalars.builder
        self.scalars, self.memory, self.inference, self.names = scalars, memory, inference, names
        self.components = Components(scalars, checks_bounds=memory.checks_bounds)
        self.algebra = LinearAlgebra(scalars)
        self.rules = builtin_rules(scalars, memory)
        self.flow = Flow()
        self.conditions: set[ast.expr] = set()  # The expressions of which only the truth is used.
        self.errors: list[Diagnostic] = []
        self.calls_inlined = 0
        self.reductions: dict[ir.Local, ir.Reduction] = {}  # Of the parallel loop at hand.
        self.workgroup_use: Span | None = None
        self.is_serial = is_serial  # Whether the kernel has `parallel=False`.
        self.is_optional = False  # Whether the expression at hand might be skipped.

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
