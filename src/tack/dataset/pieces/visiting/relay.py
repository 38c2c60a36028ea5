"""Moving particles from piece to piece.

Each piece borrows every cell that one step from within its box can reach. There it takes the very
steps that the whole mesh would, and a particle that leaves the box is handed on between two steps.
"""

from collections.abc import Callable, Container
from typing import Any

import numpy as np

from tack.algorithms.allocation import new_array
from tack.algorithms.compaction import flagged, offsets_from
from tack.algorithms.moves import put, take
from tack.communication.delivery import Message
from tack.communication.failures import check_ranks_agree
from tack.communication.routing import Routing
from tack.dataset.authoring.field_types import without_rows
from tack.dataset.authoring.launch import launch
from tack.dataset.dataset import DataSet
from tack.dataset.locator.parametric import NEAR
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.pieces.assemble import assemble
from tack.dataset.pieces.boxes import Neighbourhood, is_within, on_device, reach_of_cells, within
from tack.dataset.pieces.ghost_cells import own_parts
from tack.dataset.pieces.parcels import Parcel
from tack.dataset.pieces.visiting.probe import probe
from tack.dataset.pieces.visiting.visitors import Visitors
from tack.dataset.tracing.particles import Particles, ParticleStatus, Paths, Tracer, move
from tack.dataset.tracing.samples import add_samples, carried_fields, holding, labels_of
from tack.lang.constant import constant
from tack.lang.creation import arange, array, full
from tack.lang.elements import vec3
from tack.lang.func import func
from tack.lang.internal import i32, i64, intrinsics, isfinite, like, select, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Domain, Id, In, InOut, Num, Obj, Out, Vec

_STATE = ("positions", "times", "lengths", "step_sizes", "steps", "status")
_OUTSIDE = constant(int(ParticleStatus.SPATIAL_BOUNDS))
_STOPPED = constant(int(ParticleStatus.TERMINATE | ParticleStatus.SPATIAL_BOUNDS))
_HISTORY = constant(int(ParticleStatus.SUCCESS | ParticleStatus.TOOK_ANY_STEPS))
_SPARE = 1.1  # Just outside a cell, the speed can be a little above that at any of its corners.


class _Fenced(Tracer):
    """Stops a particle that is outside the `box` of its piece, for another piece to move."""

    box: Any

    @func
    def covers(self, p: Vec, time: Num) -> Any:
        return is_within(p, self.box)


class _Legs(Paths):
    """Parts of paths, which start at the steps `firsts`."""

    def __init__(self, firsts: Array, particles: Particles) -> None:
        counts = new_array(firsts.size, i32, firsts.device)
        _count_points(firsts, particles.steps, counts)
        super().__init__(*offsets_from(counts, i64), particles.positions)
        self.firsts: Any = firsts

    @classmethod
    def empty(cls, particles: Particles) -> "_Legs":
        """Keeps nothing, but has the types of any other, so that no second kernel compiles."""
        legs = cls(array(particles.steps), particles)
        legs.starts = full(legs.starts.size, 0, i64, device=legs.starts.device)
        return legs

    @func
    def record(self, particle: Id, step: Id, position: Vec, time: Num) -> None:
        Paths.record(self, particle, step - self.firsts[particle], position, time)


class Relay:
    """`meshes` and `tracers` have an entry for each block. A guest's mesh has no cells.

    `fields` and `reserved` are the arguments of `carried_fields`, and `rules` those of a `Tracer`.
    """

    def __init__(
        self, visitors: Visitors, field: Any, reserved: Container[str], fields: Any, **rules: Any
    ) -> None:
        self._visitors, self._group = visitors, visitors.group
        group = visitors.group
        field, fields = group.agreed_field(field), group.agreed_fields(fields)
        carried = group.each(
            lambda _, x: carried_fields(x, fields if x.num_points else [], reserved)
        )
        self._sources = group.each(lambda gid, piece: holding(piece, carried[gid]))
        labels = group.gather(lambda gid, _: labels_of(carried[gid]))
        self._labels = next(filter(None, labels.values()), {})
        model, _ = own_parts(group, [field], 0)

        def prepare(gid: int, parcels: list[Parcel]) -> tuple[DataSet, _Fenced]:
            mesh = assemble(parcels, model, group.blocks.device(gid))
            return mesh, _Fenced(mesh, field, locator=None, **rules)

        def lend(gid: int) -> dict[int, Message]:
            messages = {}
            for other, box in near.around(gid, reach).items():
                piece = group.pieces[gid]
                flags = new_array(piece.num_cells, u8, piece.device)
                launch(_flag_cells_meeting, piece, on_device(box, piece), flags)
                if (cells := flagged(flags, i64)).size:
                    messages[other] = own[gid].copy_of(cells).message()
            return messages

        def surround(gid: int, piece: DataSet) -> tuple[DataSet, _Fenced]:
            borrowed = [Parcel.received(*x, model, piece.device) for x in lent[gid].items()]
            mesh, tracer = prepare(gid, [own[gid], *borrowed])
            if gid in near.boxes:
                tracer.box = on_device(near.boxes[gid], piece)
            return mesh, tracer

        def measure(gid: int, piece: DataSet) -> tuple[Any, float]:
            tracer = prepare(gid, [])[1]
            speed = _top_speed(piece, field) if piece.num_cells else 0.0
            return reach_of_cells(piece), _SPARE * tracer.reach(speed)

        blocks = group.world._agree(lambda: {gid: prepare(gid, []) for gid in group.guests})
        notes = group.gather(measure)
        by_rank = group.world._gather(lambda: rules)
        for name in by_rank[0]:
            check_ranks_agree(name, [each[name] for each in by_rank])
        near = Neighbourhood({gid: box for gid, (box, _) in notes.items()})
        reach = max((distance for _, distance in notes.values()), default=0.0)
        own = group.each(Parcel.of)
        lent = group.deliver(lend)
        blocks |= group.each(surround)
        self.meshes = {gid: mesh for gid, (mesh, _) in blocks.items()}
        self.tracers = {gid: tracer for gid, (_, tracer) in blocks.items()}
        types = vec3(model.dtype), *[model.dtype] * 3, i32, i32
        self._types = dict(zip(_STATE, types, strict=True))
        self._boxes = {gid: near.boxes.get(gid) for gid in group.blocks.local}

    def for_guests(self, step: Callable[[int], Any]) -> dict[int, Any]:
        return self._group.world._agree(lambda: {gid: step(gid) for gid in self._group.guests})

    def result(self, answers: dict[int, DataSet]) -> DataSet | PartitionedDataSet:
        """The guests' lines or particles, with the fields that they carry."""
        if self._labels:
            world = self._group.world
            parts = (PartitionedDataSet(x.values(), world) for x in (self._sources, answers))
            for answer, probed in zip(answers.values(), probe(*parts), strict=True):
                add_samples(answer, probed, self._labels)
        return self._visitors.result(answers)

    def run(self, particles: dict[int, Particles], *, records: bool) -> dict[int, list[Message]]:
        """Moves each guest's particles until they stop. With `records`, it gets the parts of their
        paths: for each point the "particles", "steps", "positions" and "times".
        """
        legs: dict[int, list[Message]] = {gid: [] for gid in particles}
        moving = self.for_guests(lambda gid: _all_of(particles[gid]))
        while self._any_left(moving):
            moving = self._round(particles, moving, legs if records else None)
        return legs

    def _any_left(self, moving: dict[int, Array]) -> bool:
        return any(self._group.world._gather(lambda: any(x.size for x in moving.values())))

    def _round(
        self,
        particles: dict[int, Particles],
        moving: dict[int, Array],
        legs: dict[int, list[Message]] | None,
    ) -> dict[int, Array]:
        group, visitors = self._group, self._visitors
        paths: dict[int, dict[int, Message]] = {}

        def pack(gid: int) -> dict[str, Array]:
            ids, device = moving[gid], moving[gid].device
            state = {name: take(getattr(particles[gid], name), ids) for name in _STATE}
            state["is_backward"] = array(ids.numpy() >= particles[gid].forward, u8, device=device)
            return {**state, "particles": ids, "origins": full(ids.size, gid, i64, device=device)}

        def holds(gid: int, points: Any) -> Any:
            box = self.tracers[gid].box
            return within(array(points, box.dtype, device=box.device), box).numpy()

        def advance(gid: int, _: DataSet) -> dict[str, Array]:
            if not (state := arrived[gid][1]) or not state["steps"].size:
                return {}
            paths[gid] = _advance(self.tracers[gid], state, records=legs is not None)
            return {name: state[name] for name in _STATE}

        def settle(gid: int) -> Array:
            flags = array(routing.destination[gid] >= 0, u8, device=moving[gid].device)
            held = flagged(flags, i64)
            for name, values in answers[gid].items():
                target = getattr(particles[gid], name)
                put(take(values, held), take(moving[gid], held), target)
            _sort_out(moving[gid], particles[gid].status, flags)
            return take(moving[gid], flagged(flags, i64))

        states = self.for_guests(pack)
        positions = {gid: state["positions"].numpy() for gid, state in states.items()}
        routing = Routing(group.blocks, visitors.positions(positions), self._boxes, holds)
        arrived = routing.send(visitors.everywhere(states, {}))
        values = visitors.everywhere(group.each(advance), {})
        answers = routing.reply(values, self._types)
        if legs is not None:
            for gid, messages in group.deliver(lambda gid: paths.get(gid, {})).items():
                legs.get(gid, []).extend(messages.values())
        return self.for_guests(settle)


def _all_of(particles: Particles) -> Array:
    return arange(particles.steps.size, dtype=i64, device=particles.steps.device)


def _advance(tracer: Tracer, state: dict[str, Array], *, records: bool) -> dict[int, Message]:
    """Moves the particles of `state`, in place. The result has their paths, by origin."""
    is_backward = state["is_backward"].numpy()
    order = array(is_backward.argsort(kind="stable"), i64, device=tracer.sizes.device)

    def start() -> Particles:
        particles = Particles(tracer, state["positions"])
        vars(particles).update({name: take(state[name], order) for name in _STATE})
        particles.forward = order.size - int(is_backward.sum())
        return particles

    particles, paths = start(), {}
    move(tracer, particles, _Legs.empty(particles))
    if records:
        legs = _Legs(take(state["steps"], order), particles)
        move(tracer, start(), legs)
        steps, numbers = (new_array(legs.times.size, x, order.device) for x in (i32, i64))
        _label_points(legs, order, steps, numbers)
        points = {"steps": steps, "positions": legs.positions, "times": legs.times}
        points["particles"] = take(state["particles"], numbers)
        origins = take(state["origins"], numbers).numpy()
        for origin in np.unique(origins).tolist():
            chosen = array(np.flatnonzero(origins == origin), i64, device=order.device)
            paths[origin] = {name: take(values, chosen) for name, values in points.items()}
    for name in _STATE:
        put(getattr(particles, name), order, state[name])
    return paths


def _top_speed(piece: DataSet, field: Any) -> float:
    top = new_array(1, piece.dtype, piece.device)
    _find_top_speed(without_rows(piece.fields[field].values, piece.device), top)
    return float(top[0])


@kernel
def _find_top_speed(velocities: In, result: Out) -> None:
    """A particle stops where its speed is not finite."""
    top = like(result[0], 0)
    for k in range(velocities.size):
        speed = like(result[0], velocities[k]).norm()
        top = max(top, select(isfinite(speed), speed, 0.0))
    result[0] = top


@kernel
def _flag_cells_meeting(cells: Domain, box: In, flags: Out) -> None:
    for c in cells:
        low = cells.corner_position(c, 0)
        high = low
        for j in range(1, cells.num_points(c)):
            corner = cells.corner_position(c, j)
            low, high = min(low, corner), max(high, corner)
        margin = 2 * NEAR * (high - low).norm()
        meets = (low - margin <= box[1]) & (box[0] <= high + margin)
        flags[cells.entity_id(c)] = intrinsics.all(meets)


@kernel
def _count_points(firsts: In, lasts: In, counts: Out) -> None:
    for k in range(counts.size):
        counts[k] = lasts[k] - firsts[k] + 1


@kernel
def _label_points(legs: Obj, order: In, steps: Out, numbers: Out) -> None:
    for k in range(order.size):
        for place in range(legs.starts[k], legs.starts[k + 1]):
            steps[place], numbers[place] = legs.firsts[k] + place - legs.starts[k], order[k]


@kernel
def _sort_out(moving: In, status: InOut, flags: InOut) -> None:
    """From whether a piece held each particle to whether it goes on."""
    for k in range(moving.size):
        if not flags[k]:
            status[moving[k]] = status[moving[k]] & _HISTORY | _OUTSIDE
        flags[k] = status[moving[k]] & _STOPPED == 0
