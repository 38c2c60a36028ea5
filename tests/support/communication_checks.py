"""Checks of the collectives that hold for any spread of blocks over ranks and devices.

Every rank builds all blocks' data from one seed, hands Tack its own share, and compares what it
gets with NumPy on the whole. tests/communication runs them in one process and under mpiexec.
"""

import functools
import itertools
import json
import math
import os
import sys
import warnings
from contextlib import contextmanager, nullcontext
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tack
import tack.cache
from tack.backends.cpu.backend import CpuBackend
from tack.communication import Blocks, Plan, Routing, World, sort_by_key, wire
from tack.runtime.dispatch import backend_of
from tack.runtime.system.environment import flag

DEVICE = os.environ.get("TACK_TEST_DEVICE", "cpu")
BLOCKS = 6
# Blocks on each rank: uneven, and with a rank that has none at the start, middle and end.
SPREADS = {1: [(6,)], 2: [(2, 4), (6, 0)], 3: [(0, 1, 5)], 4: [(3, 0, 2, 1)]}
VEC3 = tack.vec3(tack.f32)
CHECKS = []


def check(function):
    CHECKS.append(function)
    return function


class Apart(CpuBackend):
    """A CPU whose arrays no other device can use."""

    memory_domain = ("apart",)


@functools.cache
def second_device():
    return tack.Device(Apart()) if DEVICE == "cpu" else tack.device("cpu")


def spread_blocks(world, spread):
    """Blocks 1 and 2 are on another device than the rest."""
    first = sum(spread[: world.rank])
    gids = range(first, first + spread[world.rank])
    blocks = Blocks([second_device() if gid in (1, 2) else DEVICE for gid in gids], world)
    assert (blocks.world, blocks.count, blocks.local) == (world, sum(spread), gids)
    ranks = np.repeat(range(world.size), spread).tolist()
    assert [blocks.rank_of(gid) for gid in range(blocks.count)] == ranks
    return blocks


def own(blocks, values):
    return {gid: values[gid] for gid in blocks.local}


def upload(blocks, gid, values, layout="aos"):
    dtype = VEC3 if values.shape[1:] == (3,) else None
    return tack.array(values, dtype, device=blocks.device(gid), layout=layout)


def upload_all(blocks, tables):
    return {
        gid: {name: upload(blocks, gid, values) for name, values in tables[gid].items()}
        for gid in blocks.local
    }


def assert_holds(blocks, gid, array, expected):
    assert array.to_device(blocks.device(gid)) is array
    assert_array_equal(array.numpy(), expected, strict=True)


def vectors(rng, count):
    return rng.random((count, 3), np.float32)


@check
def exchange_delivers_every_message_to_its_block(blocks):
    rng = np.random.default_rng(1)
    messages = {
        (source, destination): {
            "empty": np.zeros((0, 2), np.int16),
            "bytes": rng.integers(0, 256, (source + 1, 5), np.uint8),
            "vectors": vectors(rng, 7 * destination),
            "lone": np.array(2**63 + source, np.uint64),
        }
        for source, destination in itertools.product(range(BLOCKS), range(BLOCKS - 1))
        if rng.random() < 0.6 and source != 3
    } | {(1, 4): {}}
    outgoing = {}
    for (source, destination), message in reversed(messages.items()):
        if source in blocks.local:
            arrays = {name: upload(blocks, source, x) for name, x in message.items()}
            outgoing.setdefault(source, {})[destination] = arrays
    incoming = blocks.exchange(outgoing)
    assert list(incoming) == list(blocks.local)
    for gid, received in incoming.items():
        assert list(received) == sorted(source for source, to in messages if to == gid)
        for source, message in received.items():
            assert list(message) == list(messages[source, gid])
            for name, array in message.items():
                assert_holds(blocks, gid, array, messages[source, gid][name])
            assert not message or message["vectors"].dtype is VEC3


@check
def values_combine_in_order_of_id(blocks):
    terms = [1e16, 1.0, -1e16, 1.0, 0.1, 3e-9]  # Any other grouping gives another sum.
    total = 0.0
    for term in terms:
        total += term
    assert blocks.all_reduce(own(blocks, terms)) == total
    rows = np.random.default_rng(2).normal(size=(BLOCKS, 4)).astype(np.float32)
    assert_array_equal(blocks.all_reduce(own(blocks, rows)), rows.cumsum(axis=0)[-1], strict=True)
    assert_array_equal(blocks.all_reduce(own(blocks, rows), "min"), rows.min(axis=0))
    assert blocks.all_reduce(own(blocks, [1, 2**70 + 1, 2**70, 0, 0, 0]), "max") == 2**70 + 1
    assert math.isnan(blocks.all_reduce(own(blocks, [0, 1, math.nan, 2, -1, 3]), "min"))
    objects = [None, "b", (1, 2), {"d": 4}, 0, [5]]
    assert blocks.all_gather(own(blocks, objects)) == objects
    offsets, count = blocks.exclusive_scan(own(blocks, [3, 0, np.int32(2**31 - 1), 1, 0, 2]))
    assert (offsets, count) == (own(blocks, [0, 3, 3, 2**31 + 2, *[2**31 + 3] * 2]), 2**31 + 5)


@check
def boxes_link_to_those_they_touch(blocks):
    boxes = [((x, y), (x + 1, y + 1)) for x, y in [(0, 0), (1, 0), (2, 1), (3.5, 0), (9, 9)]]
    boxes = own(blocks, [*boxes, None])
    assert blocks.link_by_bounds(boxes) == own(blocks, [[1], [0, 2], [1], [], [], []])
    wider = [[1, 2], [0, 2], [0, 1, 3], [2], [], []]
    assert blocks.link_by_bounds(boxes, margin=1) == own(blocks, wider)


def random_plan(blocks, rng, size):
    """With links from a block to itself, empty ones, and elements that are received twice."""
    links = {}
    for link in itertools.product(range(BLOCKS), repeat=2):
        if rng.random() < 0.6 and 4 not in link:
            count = rng.integers(0, 12)
            links[link] = rng.integers(0, size, count), rng.integers(0, size, count)
    rows = np.arange(4 * 40).reshape(4, 40)  # Long runs, as the face of a grid has.
    links[5, 0] = (rows * 2 - rows % 40).ravel(), (rows + rows // 40 * 3 + 50).ravel()
    links[0, 3] = np.arange(100, 300), np.arange(200)
    sends, receives = {}, {}
    for (source, destination), (reads, writes) in links.items():
        if source in blocks.local:
            sends.setdefault(source, {})[destination] = upload(blocks, source, reads)
        if destination in blocks.local:
            receives.setdefault(destination, {})[source] = writes.tolist()

    def apply(arrays, into=None):
        before, arrays = [array.copy() for array in arrays], arrays if into is None else into
        for (source, destination), (reads, writes) in sorted(links.items()):
            for read, write in zip(reads, writes, strict=True):
                arrays[destination][write] = before[source][read]

    return Plan(blocks, sends, receives), apply


@check
def a_plan_moves_what_it_lists_each_time_it_runs(blocks):
    rng = np.random.default_rng(3)
    plan, apply = random_plan(blocks, rng, 20)
    numbers = list(rng.integers(0, 2**62, (BLOCKS, 400)))
    arrows = [vectors(rng, 400) for _ in range(BLOCKS)]
    gids = [gid for gid in blocks.local if gid != 4]
    grids = {gid: upload(blocks, gid, numbers[gid].reshape(4, 5, 20)) for gid in gids}
    fields = {gid: upload(blocks, gid, arrows[gid], "soa" if gid else "aos") for gid in gids}
    both = {gid: dict([("n", grids[gid]), ("v", fields[gid])][:: (-1) ** gid]) for gid in gids}
    for values, changed in [(grids, [numbers]), (both, [numbers, arrows])] * 2:
        assert plan.run(values) is None
        for arrays in changed:
            apply(arrays)
        for gid in gids:
            assert_holds(blocks, gid, grids[gid].reshape(-1), numbers[gid])
            assert_holds(blocks, gid, fields[gid], arrows[gid])


@check
def a_running_plan_reads_on_entry_and_writes_on_exit(blocks):
    rng = np.random.default_rng(6)
    (plan, apply), (other, apply_other) = (random_plan(blocks, rng, 20) for _ in range(2))
    expected = rng.integers(0, 2**62, (4, BLOCKS, 400))
    a, b, c, d = ({gid: upload(blocks, gid, x[gid]) for gid in blocks.local} for x in expected)

    def assert_all_hold():
        for values, rows in zip((a, b, c, d), expected, strict=True):
            for gid, array in values.items():
                assert_holds(blocks, gid, array, rows[gid])

    for _ in range(2):
        # Three exchanges are under way at once, and two of them are one plan's.
        with plan.running(a), other.running(b), plan.running(given := dict(c)):
            given.clear()
            plan.run(d)
            apply(expected[3])
            assert blocks.all_reduce(own(blocks, range(BLOCKS))) == 15
            assert_all_hold()
        apply(expected[0]), apply_other(expected[1]), apply(expected[2])
        assert_all_hold()

    with plan.running(a):  # What it sends is what the arrays held before.
        for array in a.values():
            array.fill(-1)
    apply(expected[0], into=(overwritten := np.full_like(expected[0], -1)))
    expected[0] = overwritten
    assert_all_hold()


@check
def a_body_that_raises_waits_for_no_neighbour(blocks):
    count, peers = 9000, {gid: [(gid + 1) % BLOCKS, (gid - 1) % BLOCKS] for gid in blocks.local}
    sends = {gid: {after: np.arange(count)} for gid, (after, _) in peers.items()}
    receives = {gid: {before: np.arange(count)} for gid, (_, before) in peers.items()}
    plan, is_culprit = Plan(blocks, sends, receives), 2 in blocks.local
    values = {gid: upload(blocks, gid, np.full(count, gid)) for gid in blocks.local}

    def meet():
        assert blocks.all_reduce(dict.fromkeys(blocks.local, 1)) == BLOCKS

    # The others are in a collective, and have yet to take what the culprit sent.
    if is_culprit:
        meet()
        with pytest.raises(KeyboardInterrupt), plan.running(values):
            raise KeyboardInterrupt
        meet()
    else:
        with plan.running(values):
            meet()
            meet()
    for gid, array in values.items():
        assert_holds(blocks, gid, array, np.full(count, gid if is_culprit else peers[gid][1]))
        array.fill(10 + gid)
    plan.run(values)
    for gid, array in values.items():
        assert_holds(blocks, gid, array, np.full(count, 10 + peers[gid][1]))
    with pytest.raises(KeyboardInterrupt), plan.running(None):
        raise KeyboardInterrupt


@check
def points_go_to_the_best_holder_and_answers_return(blocks):
    rng = np.random.default_rng(4)
    points = [rng.uniform(-1, 7, (count, 2)) for count in (40, 0, 25, 1, 60, 9)]
    points[0][:4] = [(math.nan, 1), (2, 1), (-1e-6, 1), (-1e-5, 1)]
    boxes = [((0, 0), (2, 6)), ((2, 0), (4, 6)), None, ((3, 0), (6, 6)), ((1, 1), (5, 2))]
    boxes.append(((20, 20), (21, 21)))

    def holds(gid, asked):
        assert gid in blocks.local and asked.dtype == np.float64 and len(asked)
        return 2 * (asked[:, 0] > 3) if gid == 4 else asked[:, 1] < 5

    def destination_of(x, y):
        answers = [0] * BLOCKS
        for gid, box in enumerate(boxes):
            slack = box and 1e-6 * max(*np.subtract(*box[::-1]), 1)
            if box and all(
                a - slack <= c <= b + slack for a, b, c in zip(*box, (x, y), strict=True)
            ):
                answers[gid] = 2 * (x > 3) if gid == 4 else y < 5
        return int(np.argmax(answers)) if any(answers) else -1

    goes = [np.array([destination_of(*p) for p in each], np.int64) for each in points]
    assert goes[0][:4].tolist() == [-1, 0, 0, -1]
    routing = Routing(blocks, own(blocks, points), own(blocks, boxes), holds)
    cargo = [vectors(rng, len(each)) for each in points]
    assert [columns for _, columns in routing.send().values()] == [{}] * len(blocks.local)
    arrived = routing.send(upload_all(blocks, [{"cargo": each} for each in cargo]))
    assert list(arrived) == list(routing.destination) == list(blocks.local)
    answers = {}
    for gid, (there, columns) in arrived.items():
        assert_array_equal(routing.destination[gid], goes[gid], strict=True)
        is_here = np.concatenate(goes) == gid
        assert_array_equal(there, np.concatenate(points)[is_here], strict=True)
        assert_holds(blocks, gid, columns["cargo"], np.concatenate(cargo)[is_here])
        holder = upload(blocks, gid, np.full(len(there), gid + 1, np.int64))
        answers[gid] = {"echo": columns["cargo"], "holder": holder} if len(there) else {}
    for gid, columns in routing.reply(answers, {"echo": VEC3, "holder": tack.i64}).items():
        assert_holds(blocks, gid, columns["echo"], cargo[gid] * (goes[gid] >= 0)[:, None])
        assert_holds(blocks, gid, columns["holder"], goes[gid] + 1)


@check
def sorting_is_stable_and_keeps_equal_keys_together(blocks):
    rng = np.random.default_rng(5)
    sizes = (300, 0, 3, 7000, 1, 1200)
    for distinct in (10**6, 9):
        keys = [2**64 - 1 - rng.integers(0, distinct, n, np.uint64) for n in sizes]
        values = [vectors(rng, n) for n in sizes]
        ordered, carried = sort_by_key(
            blocks,
            {gid: upload(blocks, gid, keys[gid]) for gid in blocks.local},
            upload_all(blocks, [{"v": each} for each in values]),
        )
        order = np.argsort(np.concatenate(keys), kind="stable")
        counts = blocks.all_gather({gid: each.size for gid, each in ordered.items()})
        shares = np.split(order, np.cumsum(counts)[:-1])
        for gid in blocks.local:
            assert_holds(blocks, gid, ordered[gid], np.concatenate(keys)[shares[gid]])
            assert_holds(blocks, gid, carried[gid]["v"], np.concatenate(values)[shares[gid]])
        groups = [set(np.concatenate(keys)[share].tolist()) for share in shares]
        assert sum(map(len, groups)) == len(set().union(*groups))
        assert distinct == 9 or max(counts) < 1.5 * sum(sizes) / BLOCKS


@contextmanager
def everyone_raises(blocks, kind, text, culprit=2):
    """Every rank raises, and under MPI names the rank of block `culprit`."""
    prefix = "" if blocks.world._comm is None else f"^rank {blocks.rank_of(culprit)}: .*"
    with pytest.raises(kind, match=prefix + text):
        yield


@check
def one_ranks_mistake_raises_on_all(blocks):
    def but(usual, wrong, culprit=2):
        return {gid: wrong if gid == culprit else usual for gid in blocks.local}

    def arrays(usual, wrong):
        return {gid: upload(blocks, gid, np.asarray(x)) for gid, x in but(usual, wrong).items()}

    box, is_culprit = ((0,), (1,)), 2 in blocks.local
    with everyone_raises(blocks, ValueError, "unknown device type 'abacus'"):
        Blocks(["abacus" if is_culprit else "cpu"], blocks.world)
    with everyone_raises(blocks, ValueError, "6 is not the id"):
        blocks.exchange(but({}, {6: {}}))
    with everyone_raises(blocks, TypeError, "must be a Tack array"):
        blocks.exchange(but({0: {}}, {0: {"a": np.zeros(1)}}))
    with everyone_raises(blocks, ValueError, "no entry for block 2"):
        blocks.all_gather({gid: 0 for gid in blocks.local if gid != 2})
    with everyone_raises(blocks, ValueError, "op must be"):
        blocks.all_reduce(but(1, 1), "mean" if is_culprit else "sum")
    with everyone_raises(blocks, ValueError, "count of block 2"):
        blocks.exclusive_scan(but(1, -1))
    for culprit in (0, 2):
        with everyone_raises(blocks, ValueError, f"in dimension: block {culprit} has 2", culprit):
            blocks.link_by_bounds(but(box, ((0, 0), (1, 1)), culprit))
    with everyone_raises(blocks, ValueError, "but the points of block 2 have 2"):
        Routing(blocks, but([], [[0, 0]]), but(box, box), max)
    with everyone_raises(blocks, TypeError, "must be integers"):
        Plan(blocks, but({}, {0: [0.5]}), {})
    place = f" on rank {blocks.rank_of(2)}" if blocks.world._comm else ""
    with everyone_raises(blocks, ValueError, f"block 2{place} sends 1 elements to block 0", 0):
        Plan(blocks, but({}, {0: [1]}), {})
    with (
        everyone_raises(blocks, RuntimeError, "ZeroDivision")
        if blocks.world._comm
        else pytest.raises(ZeroDivisionError)
    ):
        Routing(
            blocks, but([[0.5]], []), but(box, box), lambda gid, p: p[:, 0] + 1 // (gid - 2) ** 2
        )
    with everyone_raises(blocks, TypeError, "differ in their keys' type"):
        sort_by_key(blocks, arrays(np.uint64([1]), np.int32([])))
    assert blocks.all_reduce(but(1, 1)) == BLOCKS  # Nobody has fallen out of step.


@check
def neighbours_in_a_plan_raise_together(blocks):
    others = [gid for gid in range(BLOCKS) if gid != 2]
    first, second = [0] * 9000, [1] * 9000
    links = {gid: dict.fromkeys(others, first) if gid == 2 else {2: second} for gid in blocks.local}
    plan = Plan(blocks, links, links)
    values = {gid: upload(blocks, gid, np.arange(2) + gid) for gid in blocks.local}

    def run_around_a_collective(values):
        with plan.running(values):
            totals.append(blocks.all_reduce(own(blocks, range(BLOCKS))))

    def unchanged(array):
        return array

    totals, differ = [], "same names and element types"
    mistakes = [
        (TypeError, differ, unchanged, lambda a: tack.zeros_like(a, VEC3)),
        (TypeError, differ, unchanged, lambda a: {"a": a}),
        (ValueError, differ, lambda a: {"a": a}, lambda a: {"b": a}),
        (TypeError, "must be a Tack array", unchanged, lambda a: a.numpy()),
    ]
    for run, (kind, text, usual, wrong) in itertools.product(
        (plan.run, run_around_a_collective), mistakes
    ):
        with pytest.raises(kind, match=text) if blocks.local else nullcontext():
            run({gid: (wrong if gid == 2 else usual)(array) for gid, array in values.items()})
    assert totals == [15] * len(mistakes)
    for gid, array in values.items():
        assert_holds(blocks, gid, array, np.arange(2) + gid)
    # New values each time, so that a message left over would show.
    for run, shift in ((plan.run, 10), (run_around_a_collective, 20)):
        values = {gid: upload(blocks, gid, np.arange(2) + gid + shift) for gid in blocks.local}
        run(values)
        for gid, array in values.items():
            assert_holds(blocks, gid, array, np.array([6, 3] if gid == 2 else [gid, 2]) + shift)


def check_different_plans(comm):
    """Rank 0 runs another plan than the rest, on a ring of blocks, one to a rank."""
    rank, blocks = comm.rank, Blocks([DEVICE], World(comm))
    after, before = (rank + 1) % comm.size, (rank - 1) % comm.size

    def shift(read, count=1):
        return Plan(blocks, {rank: {after: [read] * count}}, {rank: {before: [0] * count}})

    usual, alike, longer, idle = shift(1), shift(2), shift(1, 9000), Plan(blocks, {}, {})
    start, is_beside = np.arange(3) + 10 * rank, 0 in (before, rank, after)

    def run_around_nothing(plan, values):
        with plan.running(values):
            pass

    for other, run in itertools.product((alike, longer, idle), (Plan.run, run_around_nothing)):
        for odd, even in ((other, usual), (usual, other)):
            array = upload(blocks, rank, start)
            with pytest.raises(ValueError, match="the same plan") if is_beside else nullcontext():
                run(odd if rank == 0 else even, {rank: array})
            if is_beside:
                assert_holds(blocks, rank, array, start)
    usual.run({rank: array})
    assert array[0] == 10 * before + 1


def check_dropped_plans_cost_nothing(comm):
    calls, rank = [], comm.rank
    blocks = Blocks([DEVICE], World(Watched(comm, calls)))
    links = {rank: {peer: [0] for peer in range(comm.size)}}
    dense, idle = Plan(blocks, links, links), Plan(blocks, {}, {})
    idle.run({})
    assert sum(call[0] == "Isend" for call in calls) == comm.size - 1
    del dense
    Plan(blocks, {}, {})
    calls.clear()
    idle.run({})
    assert calls == []


class Watched:
    """A communicator with only the methods that `World` may use, which notes each call."""

    def __init__(self, comm, calls):
        self._comm, self._calls = comm, calls

    def Dup(self):
        return Watched(self._comm.Dup(), self._calls)

    def __getattr__(self, name):
        if name not in ("Get_rank", "Get_size", "allgather", "alltoall", "Isend", "Irecv"):
            raise AttributeError(name)

        def call(*arguments):
            self._calls.append((name, *arguments))
            return getattr(self._comm, name)(*arguments)

        return call


def check_the_traffic(comm, gpu_aware):
    """On a chain of blocks, one to a rank."""
    calls, rank = [], comm.rank
    blocks = Blocks([DEVICE], World(Watched(comm, calls), gpu_aware=gpu_aware))
    beside = [peer for peer in (rank - 1, rank + 1) if 0 <= peer < comm.size]
    links = {rank: {peer: np.arange(1000) for peer in beside}}
    plan, values = Plan(blocks, links, links), {rank: upload(blocks, rank, np.arange(1000))}
    runs = []
    for _ in range(2):
        calls.clear()
        plan.run(values)
        runs.append(list(calls))
    expected = [(name, peer) for name in ("Irecv", "Isend") for peer in beside for _ in range(2)]
    assert sorted((name, peer) for name, _, peer, _ in runs[1]) == expected
    assert all(first[1] is second[1] for first, second in zip(*runs, strict=True))
    is_direct = gpu_aware and not DEVICE.startswith(("opencl", "metal"))
    data = [call[1] for call in runs[1] if not isinstance(call[1], (bytes, bytearray))]
    assert all(isinstance(each, tack.Array if is_direct else np.ndarray) for each in data)

    calls.clear()
    blocks.exchange({rank: {peer: {"a": values[rank]} for peer in beside}})
    assert sum(call[1].nbytes for call in calls if call[0] == "Isend") == 8000 * len(beside)
    assert all(len(repr(call)) < 2000 for call in calls if call[0].startswith("all"))

    calls.clear()
    longer = upload(blocks, rank, np.arange(1024))
    for message in blocks.exchange({rank: {peer: {"a": longer} for peer in beside}})[rank].values():
        assert_holds(blocks, rank, message["a"], np.arange(1024))
    sizes = [8192] if sys.modules["mpi4py.MPI"].get_vendor()[0] == "Open MPI" else [8000, 192]
    assert [call[1].nbytes for call in calls if call[0] == "Isend"] == sizes * len(beside)

    with pytest.raises(RuntimeError, match=f"^rank {comm.size - 1}: .*pickle"):
        blocks.all_gather({rank: (lambda: 0) if rank == comm.size - 1 else 0})


def check_short_messages(comm, gpu_aware):
    """Up to some length they need no header apart, unless either end may use device memory."""
    calls, rank = [], comm.rank
    blocks = Blocks([DEVICE], World(Watched(comm, calls), gpu_aware=gpu_aware and rank == 1))
    after, before = (rank + 1) % comm.size, (rank - 1) % comm.size
    for count, fits in ((1, True), (7744, True), (7745, False)):
        indices = np.arange(count)
        plan = Plan(blocks, {rank: {after: indices}}, {rank: {before: indices}})
        array = upload(blocks, rank, (indices + rank).astype(np.uint8))
        calls.clear()
        plan.run({rank: array})
        assert_holds(blocks, rank, array, (indices + before).astype(np.uint8))
        is_enclosed = fits and not (gpu_aware and 1 in (rank, after))
        sent = [call for call in calls if call[0] == "Isend" and call[2] == after]
        assert len(sent) == (0 if after == rank else 1 if is_enclosed else 2)


def check_a_message_over_two_gibibytes(comm):
    size, blocks = 2**31 + 4099, Blocks(["cpu"], World(comm))
    marked = [0, 2**30 - 1, 2**30, 2**31 - 1, 2**31, size - 1]
    outgoing = {}
    if comm.rank == 0:
        values = np.zeros(size, np.uint8)  # Its pages take no memory until they are written.
        values[marked] = range(1, 7)
        outgoing = {0: {1: {"a": tack.array_from_ptr(values, size, tack.u8, device="cpu")}}}
    for message in blocks.exchange(outgoing)[comm.rank].values():
        assert message["a"].shape == (size,)
        assert [message["a"][index] for index in marked] == [1, 2, 3, 4, 5, 6]


def load_the_bundle(comm):
    """Gives a list that grows by each file of the cache that this rank opens."""
    opened, folder = [], os.environ["TACK_CACHE_DIR"]

    def note(event, arguments):
        if event == "open" and str(arguments[0]).startswith(folder):
            opened.append(os.path.basename(arguments[0]))

    sys.addaudithook(note)
    with pytest.raises(TypeError, match=r"^rank 0: "):
        tack.cache.load_bundle(17, comm)
    with pytest.warns(RuntimeWarning, match="not loaded"):
        assert tack.cache.load_bundle(os.devnull, comm) == 0
    with warnings.catch_warnings(action="error"):
        assert tack.cache.load_bundle(comm=comm) > 0
    return opened


def main():
    from mpi4py import MPI  # noqa: PLC0415 - Importing it starts MPI.

    comm = MPI.COMM_WORLD
    opened = load_the_bundle(comm) if comm.size > 1 else []
    # The CPU's memory stands in for a GPU's, unless this MPI can read that.
    can_be_direct = not DEVICE.startswith(("cuda", "hip", "level_zero")) or flag(
        "TACK_TEST_GPU_AWARE"
    )
    for number, spread in enumerate(SPREADS[comm.size]):
        gpu_aware = can_be_direct and (comm.size + number) % 2 == 0
        blocks = spread_blocks(World(comm, gpu_aware=gpu_aware), spread)
        # Short pieces split nearly every array, as those over 1 GiB are.
        with mock.patch.object(wire, "PIECE_BYTES", 251):
            for function in CHECKS:
                function(blocks)
        # Only a whole message is long enough for its sender to wait until it is taken.
        a_body_that_raises_waits_for_no_neighbour(blocks)
        neighbours_in_a_plan_raise_together(blocks)
    for gpu_aware in sorted({False, can_be_direct}):
        check_the_traffic(comm, gpu_aware)
        check_short_messages(comm, gpu_aware)
    if comm.size > 1:
        check_different_plans(comm)
        check_dropped_plans_cost_nothing(comm)
    if comm.size == 2:
        check_a_message_over_two_gibibytes(comm)
    threads = backend_of("cpu").num_threads
    reports = comm.gather({"opened": opened, "threads": threads, **tack.cache.stats()})
    if comm.rank == 0:
        print(f"Passed: {json.dumps(reports)}")


if __name__ == "__main__":
    main()
