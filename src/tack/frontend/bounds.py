"""Debug mode. The checks are ordinary IR, so every device has them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tack.frontend.errors import plural
from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.diagnostics import Span, render
from tack.ir.types import ScalarType, i32, i64, u32, u64


@dataclass(frozen=True, slots=True)
class Bound:
    """One index that has to lie in [0, extent)."""

    index: ir.Value
    extent: ir.Value
    axis: int | None  # None for a flat index.


@dataclass(eq=False)
class BoundsReport:
    """The first failing access of a call leaves its site, index and extent in `first`."""

    failures: ir.Buffer = field(default_factory=lambda: _scratch("failures", u32, 1))
    first: ir.Buffer = field(default_factory=lambda: _scratch("first_failure", i64, 3))
    sites: list[tuple[Span, int | None]] = field(default_factory=list)

    def start(self, builder: Builder) -> None:
        builder.store(self.failures, ir.const(i32, 0), ir.const(u32, 0))
        builder.store(self.first, ir.const(i32, 0), ir.const(i64, -1))

    def guard(
        self, builder: Builder, bounds: Sequence[Bound], access: Callable[[], list[ir.Value]]
    ) -> list[ir.Value]:
        """Make the access if every bound holds. Otherwise report it, and yield zeros."""
        checks = [  # Read as unsigned, a negative index is too large.
            builder.op("lt", builder.cast(bound.index, u64), builder.cast(bound.extent, u64))
            for bound in bounds
        ]
        is_inside = checks[0]
        for check in checks[1:]:
            is_inside = builder.op("and", is_inside, check)
        with builder.inside() as then:
            results = access()
        with builder.inside() as otherwise:
            self._report(builder, bounds, checks)
        pairs = [(result, ir.const(result.type, 0)) for result in results]
        return builder.choose(is_inside, then, otherwise, pairs)

    def _report(self, builder: Builder, bounds: Sequence[Bound], checks: list[ir.Value]) -> None:
        count = ir.Atomic("add", self.failures, ir.const(i32, 0), ir.const(u32, 1), builder.span)
        is_first = builder.with_number("eq", builder.emit(count), 0)
        with builder.inside() as first:
            record: list[ir.Value] = []  # Site, index and extent of the first bound that fails.
            for bound, check in zip(reversed(bounds), reversed(checks), strict=True):
                own = [ir.const(i64, len(self.sites)), bound.index, bound.extent]
                self.sites.append((builder.span, bound.axis))
                later = record or own
                record = [builder.op("select", check, *p) for p in zip(later, own, strict=True)]
            for position, value in enumerate(record):
                builder.store(self.first, ir.const(i32, position), value)
        builder.emit(ir.If(is_first, first.body, (), builder.span))

    def error(self, kernel: str, failures: int, first: Sequence[int]) -> IndexError | None:
        """The exception for what a call left in the two buffers, if it left anything."""
        site, index, extent = first
        if site < 0:
            return None
        span, axis = self.sites[site]
        which = "as a flat index" if axis is None else f"in dimension {axis}"
        problem = f"in kernel '{kernel}', {span.excerpt}: index {index} is outside [0, {extent})"
        hint = f"the access was skipped, as well as {plural((failures - 1) % 2**32, 'other')}"
        return IndexError(render(span, f"{problem} {which}", hint))


def _scratch(name: str, element: ScalarType, size: int) -> ir.Buffer:
    return ir.Buffer(element, name, ir.Space.SCRATCH, size=size)
