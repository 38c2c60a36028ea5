"""A race between two iterations of a parallel loop, and how it is told to the user."""

from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.diagnostics import render

_IN_ORDER = "@tack.kernel(parallel=False) runs the iterations in order"
_OVERLAP_HINT = f"the two arguments share memory: pass separate arrays. Or {_IN_ORDER}"
HINT = (
    f"a kernel's outermost loop is parallel, and {_IN_ORDER}. To stay parallel: loop over time "
    "steps in Python, write to a second array, add up with += or in a reduction, use an atomic "
    "such as tack.atomic_max, take running totals with tack.algorithms.inclusive_scan, or keep an "
    "iteration's scratch values in a tack.local_array"
)


class Race(NamedTuple):
    write: ir.Access
    other: ir.Access
    element: tuple[int, ...]  # The write's indices.
    iterations: tuple[tuple[int, ...], tuple[int, ...]]  # Counted from 0 along each axis.

    def message(self, kernel: str) -> str:
        write, other = self.write, self.other
        first, second = (str(each[0] if len(each) == 1 else each) for each in self.iterations)
        verb = "reads" if isinstance(other, ir.Load) else "also writes"
        alias = f" as '{other.buffer.name}'" if other.buffer.name != write.buffer.name else ""
        problem = (
            f"in kernel '{kernel}', a race on {write.buffer.name}{list(self.element)}: counting "
            f"from 0, iteration {first} of the parallel loop writes it on line {write.span.line}, "
            f"and iteration {second} {verb} it{alias} on line {other.span.line}"
        )
        hint = _OVERLAP_HINT if alias else HINT
        if write.buffer.space is ir.Space.SHARED:
            hint = "put a tack.barrier() between the two, or give each iteration its own element"
        lines = render(write.span, problem, hint).splitlines()
        if (other.span.file, other.span.line) != (write.span.file, write.span.line):
            where = f"{other.span.file}:{other.span.line}: the other access"
            lines[-1:-1] = [where, *render(other.span, "", "").splitlines()[1:3]]
        return "\n".join(lines)
