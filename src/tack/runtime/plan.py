"""What is known about a kernel for one signature, whichever device will run it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tack.frontend.lowering import Lowered
from tack.ir import nodes as ir
from tack.ir.analysis.workgroups import has_barrier
from tack.ir.diagnostics import render
from tack.ir.interpreter import evaluate_pure
from tack.ir.passes.split import dependencies
from tack.runtime.buffers import DeviceBuffer


class Size(NamedTuple):
    """How large one launch is."""

    iterations: int
    groups: int | None  # If it has reductions.


@dataclass(slots=True)
class Call:
    """What a compiled kernel needs for one run."""

    buffers: Sequence[DeviceBuffer]
    scalars: Sequence[int | float]
    sizes: Sequence[Size]
    scratch: DeviceBuffer | None
    offsets: dict[ir.Buffer, int]  # Into the scratch memory.

    def addresses(self, buffers: Sequence[ir.Buffer]) -> list[int]:
        base = 0 if self.scratch is None else self.scratch.address
        own, offsets = self.buffers, self.offsets
        return [own[b.slot].address if b.slot >= 0 else base + offsets[b] for b in buffers]


class Plan:
    def __init__(self, lowered: Lowered, program: ir.Program) -> None:
        self.lowered, self.program = lowered, program
        # The unoptimized body counts, so that what is refused does not depend on the passes.
        accesses = [
            n for n in ir.walk(lowered.body) if isinstance(n, (ir.Load, ir.Store, ir.Atomic))
        ]
        accesses = [node for node in accesses if node.buffer.space is ir.Space.ARGUMENT]
        self.used = {node.buffer.slot: node.buffer for node in accesses}
        self.written = {n.buffer.slot: n.buffer for n in accesses if not isinstance(n, ir.Load)}
        self.atomics = {node.buffer.slot: node for node in accesses if isinstance(node, ir.Atomic)}

        # What the host reads back comes first, so that one short transfer fetches it.
        report = lowered.report
        outputs = [
            *filter(None, [lowered.result]),
            *([report.failures, report.first] if report else []),
        ]
        touched = [buffer for launch in program.launches for buffer in ir.buffers_of(launch.body)]
        touched += [p.buffer for launch in program.launches for p in launch.partials.values()]
        self.offsets: dict[ir.Buffer, int] = {}
        self.scratch_bytes = self.output_bytes = 0
        for buffer in dict.fromkeys([*outputs, *touched]):
            if buffer.space is ir.Space.SCRATCH:
                self.offsets[buffer] = self.scratch_bytes
                self.scratch_bytes += -(-buffer.nbytes // 8) * 8
                if buffer in outputs:
                    self.output_bytes = self.scratch_bytes

        self._sizers = [_Sizer(launch) for launch in program.launches]
        self._size_slots = sorted({slot for sizer in self._sizers for slot in sizer.slots})
        self._last_sizes: tuple[object, list[Size]] = (None, [])

    def sizes(self, scalars: Sequence[int | float]) -> list[Size]:
        key = [scalars[slot] for slot in self._size_slots]
        last = self._last_sizes
        if last[0] != key:
            last = self._last_sizes = (key, [sizer.size(scalars) for sizer in self._sizers])
        return last[1]


class _Sizer:
    """Evaluates one launch's bounds on the host."""

    def __init__(self, launch: ir.Launch) -> None:
        self._loop, self._groups = launch.loop, launch.groups
        self._needs_whole_workgroups = has_barrier(launch.loop.body)
        self._results = [*launch.loop.counts, *filter(None, [launch.groups])]
        pure: dict[ir.Value, ir.Op | ir.Call]
        pure = {node: node for node in launch.setup if isinstance(node, (ir.Op, ir.Call))}
        self._operations = dependencies(self._results, pure)
        inputs = [*self._results, *(v for node in self._operations for v in node.operands)]
        self.slots = [value.slot for value in inputs if isinstance(value, ir.Param)]
        self._products = [
            node
            for node in dependencies(launch.loop.counts, pure)
            if isinstance(node, ir.Op) and node.op == "mul" and node.type.is_signed
        ]

    def size(self, scalars: Sequence[int | float]) -> Size:
        factors = [operand for node in self._products for operand in node.operands]
        values = evaluate_pure(self._operations, [*self._results, *factors], scalars)
        results, pairs = values[: len(self._results)], values[len(self._results) :]
        for node, a, b in zip(self._products, pairs[::2], pairs[1::2], strict=True):
            if not node.type.holds(a * b):  # It would wrap, and the loop would stop short.
                problem = f"the loop bound {a} * {b} overflows {node.type.name}"
                hint = "cast a factor with tack.i64(), or loop over tack.ndindex()"
                raise ValueError(render(node.span, problem, hint))
        iterations = math.prod(count % 2**64 for count in results[: len(self._loop.counts)])
        if self._needs_whole_workgroups and iterations % ir.WORKGROUP_SIZE:
            problem = (
                "a loop with barriers or block reductions needs a multiple of "
                f"{ir.WORKGROUP_SIZE} iterations, not {iterations}"
            )
            hint = "round the count up, and guard the accesses with `if i < n`"
            raise ValueError(render(self._loop.span, problem, hint))
        return Size(iterations, None if self._groups is None else results[-1])
