"""Debug mode's search for the races that happen, on the CPU.

The call is first rehearsed on one thread and on copies of its arrays. So what is found does not
depend on timing, and a call with a race changes nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tack.ir import nodes as ir
from tack.ir.analysis.claims import Claim
from tack.ir.analysis.witnesses import Witnesses
from tack.ir.diagnostics import RaceError
from tack.ir.faults import FaultRecord
from tack.ir.passes import build_program, decide
from tack.ir.passes.dead_code import remove_dead_code
from tack.ir.passes.watch import watch
from tack.ir.races import Race
from tack.ir.types import i64, u32
from tack.runtime.backend import Backend
from tack.runtime.buffers import DeviceBuffer, HostArray, HostBuffer
from tack.runtime.calls.planner import steps_of
from tack.runtime.plan import Call, Plan
from tack.runtime.windows import Window


def _must_be_plain(claim: Claim) -> bool:
    return claim.kind == "owned" and any(
        isinstance(node, ir.Update) and node.change.type is not node.buffer.element
        for node in claim.nodes
    )


class Rehearsal:
    def __init__(
        self, plan: Plan, backend: Backend, watched: Sequence[int], slots: tuple[int, int]
    ) -> None:
        """`watched` are the slots of the arrays that can change. `slots` are the first free."""
        assert plan.claims is not None
        self._name, self._claims, self._slots = plan.outline.name, plan.claims, watched
        *shadows, report = [
            ir.Buffer(i64, "stamps", ir.Space.ARGUMENT, slot=slots[0] + k, is_small=False)
            for k in range(len(watched) + 1)
        ]
        # With no claim relied on, it suits any call, and colliding updates are seen as atomics.
        # Only an update that no atomic can make stays plain: had it collided, it would be refused.
        dropped = [k for k, claim in enumerate(plan.claims.all) if not _must_be_plain(claim)]
        body = remove_dead_code(decide(plan.claims, dropped).body)
        buffers = [plan.outline.used[slot] for slot in watched]
        self._watched = watch(body, dict(zip(buffers, shadows, strict=True)), report)
        free = report.slot + 1, slots[1]
        program = build_program(
            self._name, self._watched.body, backend.target, fast_math=False, slots=free
        )
        self._plan = Plan(replace(plan.outline, steps=steps_of(program)), lambda: program)
        self._executable = backend.compile(self._plan, is_disjoint=False)

    def refuse_races(
        self, backend: Backend, buffers: Sequence[DeviceBuffer], scalars: Sequence[int | float]
    ) -> None:
        spans = [buffers[slot].spanned() for slot in self._slots]
        copies, shadows = _copied(spans, self._watched.words)
        by_slot = dict(zip(self._slots, copies, strict=True))
        report = np.zeros(3, np.int64)
        own = [by_slot.get(slot, buffer) for slot, buffer in enumerate(buffers)]
        own += [
            *shadows,
            HostBuffer(i64, report),
            HostBuffer(u32, np.zeros(FaultRecord.SIZE, "u4")),
        ]
        self._executable.run(backend, Call(own, [*scalars, 0], self._plan.sizes(scalars), None, {}))
        if report.any():  # If a check failed first, the call itself will say so.
            raise RaceError(self._race(report, buffers, scalars).message(self._name))

    def _race(
        self, report: HostArray, buffers: Sequence[DeviceBuffer], scalars: Sequence[int | float]
    ) -> Race:
        position, later, earlier = report.tolist()
        numbers = Witnesses(self._claims.routes, scalars).numbers
        (second, loop, then), (first, _, before) = map(self._watched.decode, (later, earlier))
        counts = numbers(loop.counts)
        accesses = [(first, _unravelled(before, counts)), (second, _unravelled(then, counts))]
        (write, writing), (other, meeting) = accesses[:: -1 if isinstance(first, ir.Load) else 1]
        length = second.buffer.length
        if second.buffer.holds_pairs:
            position, length = position // 2, length[:-1]
        if second.buffer.space is ir.Space.SHARED:
            element: tuple[int, ...] = (position,)
        elif isinstance(memory := buffers[second.buffer.slot], Window):
            element = memory.geometry.index_at(memory.start + position)
        else:
            *shape, width = numbers(length)
            element = _unravelled(position, shape + [width] * (width > 1))
        return Race(write, other, element, (writing, meeting))


def _unravelled(position: int, shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(position // math.prod(shape[axis + 1 :]) % n for axis, n in enumerate(shape))


def _copied(
    buffers: Sequence[DeviceBuffer], words: int
) -> tuple[list[HostBuffer], list[HostBuffer]]:
    """A copy and a shadow of each. Where the buffers overlap, so do these."""
    copies, shadows = {}, {}
    for region in _regions(buffers):
        start = region[0].address
        nbytes = max(buffer.address + buffer.nbytes for buffer in region) - start
        memory = np.empty(nbytes, np.uint8)
        stamps: dict[int, HostArray] = {}  # By the size of an element.
        for buffer in region:
            offset, size = buffer.address - start, buffer.dtype.stored.itemsize
            values = memory[offset : offset + buffer.nbytes].view(buffer.dtype.numpy_dtype)
            values[:] = buffer.read_range(0, buffer.size)
            if size not in stamps:
                stamps[size] = np.zeros(nbytes // size * words, np.int64)
            copies[buffer] = HostBuffer(buffer.dtype, values)
            shadows[buffer] = HostBuffer(i64, stamps[size][offset // size * words :])
    return [copies[buffer] for buffer in buffers], [shadows[buffer] for buffer in buffers]


def _regions(buffers: Sequence[DeviceBuffer]) -> list[list[DeviceBuffer]]:
    regions: list[list[DeviceBuffer]] = []
    for buffer in sorted(buffers, key=lambda each: each.address):
        if regions and any(map(buffer.overlaps, regions[-1])):
            regions[-1].append(buffer)
        else:
            regions.append([buffer])
    return regions
