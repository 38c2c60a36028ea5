"""Write the code of one thread, for the way of sharing iterations that `tile` chose."""

import itertools
import math
from dataclasses import replace
from typing import assert_never

from tack.ir import nodes as ir
from tack.ir.passes.gpu.rows.loops import argument_accesses
from tack.ir.passes.gpu.threads.addresses import share_addresses
from tack.ir.passes.gpu.threads.edges import shared_answers
from tack.ir.passes.gpu.threads.gathering import run_in_rounds
from tack.ir.passes.gpu.threads.lockstep import run_side_by_side
from tack.ir.passes.gpu.threads.reporting import expand_checks
from tack.ir.passes.gpu.threads.teams import run_in_teams
from tack.ir.passes.gpu.threads.thread import Thread, divided
from tack.ir.passes.gpu.threads.toolchain import Toolchain
from tack.ir.types import i32, i64, u32


def as_threads(launch: ir.Launch, toolchain: Toolchain, *, is_disjoint: bool) -> ir.Body:
    """The loop gets one axis, of threads. A reduction's still counts iterations, for now."""
    thread = Thread(launch.loop)
    builder, body, count = thread.builder, launch.loop.body, thread.total
    if launch.groups is not None and launch.tiling is not None:
        count = builder.with_number("mul", launch.groups, ir.WORKGROUP_SIZE)
    if launch.condition is not None:
        count = builder.op("select", launch.condition, count, ir.const(i64, 0))
    if launch.loop.indices:
        with builder.inside() as scope:
            _run_tiled(thread, launch, toolchain, is_disjoint)
        body = share_addresses(scope.body)
    loop = ir.Parallel((thread.number,), (count,), body, launch.loop.span)
    if launch.faults:
        loop = replace(loop, body=expand_checks(loop, launch.faults))
    if launch.groups is None:  # A device runs whole workgroups, so the last may have idle threads.
        groups = builder.parts(count, ir.WORKGROUP_SIZE)
        whole = builder.with_number("mul", groups, ir.WORKGROUP_SIZE)
        with builder.inside() as scope, builder.when(builder.op("lt", thread.number, count)):
            builder.splice(loop.body)
        loop = replace(loop, counts=(whole,), body=scope.body)
    return (*launch.setup, *builder.scope.body, loop)


def _run_tiled(thread: Thread, launch: ir.Launch, toolchain: Toolchain, is_disjoint: bool) -> None:
    match tiling := launch.tiling:
        case None:
            thread.run_at(thread.number)
        case ir.Interleaved():
            _interleaved(thread, tiling.depth)
        case ir.Bricks():
            _bricks(thread, tiling)
        case ir.Patches():
            _patches(thread, tiling.rows)
        case ir.Rounds():
            assert launch.groups is not None
            if not is_disjoint:  # An iteration may read its own update, by another name.
                tiling = replace(tiling, fixed=(), copied=())
            run_in_rounds(thread, tiling, launch.groups, toolchain.fast_shared_atomics)
        case ir.Teams() if is_disjoint or not _has_stores_in_loops(launch.loop.body):
            run_in_teams(thread, tiling, has_subgroups=toolchain.has_subgroups)
        case ir.Teams():  # A round may read what an earlier one stored, by another name.
            with thread.builder.when(thread.builder.op("lt", thread.number, thread.total)):
                thread.run_at(thread.number)
        case _:
            assert_never(tiling)


def _has_stores_in_loops(body: ir.Body) -> bool:
    loops = tuple(node for node in ir.walk(body) if isinstance(node, ir.For))
    return any(isinstance(node, ir.Store) for node in argument_accesses(loops))


def _interleaved(thread: Thread, depth: int) -> None:
    """A thread with fewer than `depth` iterations, at the loop's end, runs them in turn."""
    builder, counts = thread.builder, thread.loop.counts
    start = builder.with_number("mul", thread.group(), depth * ir.WORKGROUP_SIZE)
    first = builder.op("add", start, thread.member())
    positions = [builder.with_number("add", first, k * ir.WORKGROUP_SIZE) for k in range(depth)]
    is_whole = builder.op("lt", positions[-1], thread.total)
    if len(counts) > 1:
        is_whole = builder.op("and", is_whole, builder.with_number("le", thread.total, u32.highest))
    with builder.when(is_whole):
        run_side_by_side(thread, [divided(builder, each, counts, u32) for each in positions], {})
    with builder.otherwise(), builder.count(ir.const(i32, depth), is_cold=True) as turn:
        step = builder.cast(builder.with_number("mul", turn, ir.WORKGROUP_SIZE), i64)
        position = builder.op("add", first, step)
        with builder.when(builder.op("lt", position, thread.total)):
            thread.run_at(position)


def _bricks(thread: Thread, bricks: ir.Bricks) -> None:
    """A brick is a small box of neighbouring iterations. At an edge, they run in turn."""
    builder, counts, sides = thread.builder, thread.loop.counts, bricks.sides
    cell = thread.coordinates(thread.number, bricks.grid)
    corner = [builder.with_number("mul", *pair) for pair in zip(cell, sides, strict=True)]
    corner[-1] = builder.op("sub", corner[-1], bricks.lead)

    def at(offsets: list[ir.Value]) -> list[ir.Value]:
        return [builder.op("add", *pair) for pair in zip(corner, offsets, strict=True)]

    points = [
        at([ir.const(i64, offset) for offset in offsets])
        for offsets in itertools.product(*map(range, sides))
    ]
    with builder.when(thread.are_within(corner, counts)):
        answers, all_agree = shared_answers(thread, points)
        with builder.when(builder.op("and", thread.are_within(points[-1], counts), all_agree)):
            run_side_by_side(thread, points, answers)
        turns = ir.const(i32, math.prod(sides))
        with builder.otherwise(), builder.count(turns, is_cold=True) as turn:
            point = at(divided(builder, turn, [ir.const(i64, side) for side in sides], u32))
            with builder.when(thread.are_within(point, counts)):
                thread.run(point)


def _patches(thread: Thread, rows: int) -> None:
    """Threads go down the columns of a strip of rows. A last strip with fewer stays in order."""
    builder, width = thread.builder, thread.loop.counts[-1]
    area = builder.with_number("mul", width, rows)
    strip, within = thread.coordinates(thread.number, [thread.total, area])
    column, row = divided(builder, within, [width, ir.const(i64, rows)], i64)
    start = builder.op("mul", strip, area)
    position = builder.op("add", builder.op("add", start, builder.op("mul", row, width)), column)
    is_whole = builder.op("le", builder.op("add", start, area), thread.total)
    thread.run_at(builder.op("select", is_whole, position, thread.number))
