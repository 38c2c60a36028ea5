"""What the collectives refuse, and their edge cases, in one process."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.communication_checks import DEVICE, second_device

import tack
from tack.communication import Blocks, Plan, Routing, World, sort_by_key
from tack.communication.failures import Failure

BOX = ((0, 0), (1, 1))


@pytest.fixture
def two(device):
    return Blocks([device, device])


def ints(*values):
    return tack.array(values, tack.i32)


def elsewhere():
    return tack.array([1, 2], device=second_device())


def read_only():
    array = ints(1, 2)
    return tack.Array(array.dtype, array.shape, array._buffers[0], False, array.device)


def run_plan(blocks, values):
    Plan(blocks, {0: {1: [0]}}, {1: {0: [1]}}).run(values)


def routed(blocks, holds=lambda gid, points: np.ones(len(points))):
    return Routing(blocks, {0: [], 1: [[0.5, 0.5]]}, {0: BOX, 1: None}, holds)


def reply(blocks, values, like):
    routing = routed(blocks)
    routing.send()
    return routing.reply(values, like)


VALUE_ERRORS = {
    "needs a communicator": lambda b: World(gpu_aware=True),
    "-1 is not the id": lambda b: b.rank_of(-1),
    "1.0 is not the id": lambda b: b.device(1.0),
    "2 is not the id": lambda b: b.all_gather({0: 0, 1: 0, 2: 0}),
    "'a' of block 0 is on": lambda b: b.exchange({0: {1: {"a": elsewhere()}}}),
    "there are no blocks": lambda b: Blocks([]).all_reduce({}),
    "differ in shape": lambda b: b.all_reduce({0: np.zeros(2), 1: np.zeros(1)}),
    "not 1.5": lambda b: b.exclusive_scan({0: 1, 1: 1.5}),
    "not -1": lambda b: b.link_by_bounds({0: BOX, 1: BOX}, -1),
    "not nan": lambda b: b.link_by_bounds({0: BOX, 1: BOX}, np.nan),
    "two corners": lambda b: b.link_by_bounds({0: BOX, 1: ((0, 0), (1,))}),
    "lower corner above": lambda b: b.link_by_bounds({0: BOX, 1: BOX[::-1]}),
    "sends 0 elements to block 1, which receives 1": lambda b: Plan(b, {}, {1: {0: [0]}}),
    "sends 2 elements to block 1": lambda b: Plan(b, {0: {1: [0, 1]}}, {1: {0: [0]}}),
    "must be from 0": lambda b: Plan(b, {0: {1: [-1]}}, {1: {0: [0]}}),
    r"sends\[0\]\[1\] of block 0 is on": lambda b: Plan(b, {0: {1: elsewhere()}}, {}),
    "no entry for block 1": lambda b: run_plan(b, {0: ints(1)}),
    "uses index 1 of block 1": lambda b: run_plan(b, {0: ints(1), 1: ints(1)}),
    "the value of block 1 is on": lambda b: run_plan(b, {0: ints(1), 1: elsewhere()}),
    r"shape \(n, d\)": lambda b: Routing(b, {0: [1, 2], 1: []}, {0: BOX, 1: BOX}, max),
    "boxes have 2 dimensions": lambda b: Routing(b, {0: [[1]], 1: []}, {0: BOX, 1: BOX}, max),
    "holds must give a number": lambda b: routed(b, lambda gid, points: [1, 1]),
    "0 or more, for each": lambda b: routed(b, lambda gid, points: [np.nan]),
    "each of its 1 points": lambda b: routed(b).send({0: {}, 1: {"a": ints(1, 2)}}),
    "send comes first": lambda b: routed(b).reply({0: {}, 1: {}}, {}),
    "like names 'b'": lambda b: reply(b, {0: {"a": ints(1)}, 1: {}}, {"b": tack.i32}),
    "samples must be": lambda b: sort_by_key(b, {0: ints(), 1: ints()}, samples=0),
    "not one extent": lambda b: sort_by_key(b, {0: ints(), 1: ints([1])}),
    "differ in names": lambda b: sort_by_key(
        b, {0: ints(1), 1: ints(1)}, {0: {"a": ints(1)}, 1: {}}
    ),
}
TYPE_ERRORS = {
    "lacks Dup": lambda b: World("comm"),
    "one for each block": lambda b: Blocks("cpu"),
    "world must be": lambda b: Blocks([], b),
    "blocks must be": lambda b: Plan(b.world, {}, {}),
    "a dict by block id": lambda b: b.all_gather([1, 2]),
    "a dict of names": lambda b: b.exchange({0: {1: ints(1)}}),
    "must be strings": lambda b: b.exchange({0: {1: {0: ints(1)}}}),
    "is SoA": lambda b: b.exchange({0: {1: {"a": tack.soa(ints(1), ints(2))}}}),
    "a number or a NumPy array": lambda b: b.all_reduce({0: "a", 1: "b"}),
    "must be integers, not bool": lambda b: Plan(b, {0: {1: [True]}}, {}),
    "holds must be a function": lambda b: routed(b, None),
    "like gives 'a'": lambda b: reply(b, {0: {"a": ints(1)}, 1: {}}, {"a": tack.f32}),
    "must hold one of": lambda b: sort_by_key(b, {0: tack.ones(1), 1: tack.ones(1)}),
    "the element type of 'a'": lambda b: sort_by_key(
        b, {0: ints(1), 1: ints(1)}, {0: {"a": ints(1)}, 1: {"a": tack.ones(1)}}
    ),
}


@pytest.mark.parametrize("text", [*VALUE_ERRORS, *TYPE_ERRORS])
def test_a_mistake_is_named(two, text):
    with pytest.raises(ValueError if text in VALUE_ERRORS else TypeError, match=text):
        (VALUE_ERRORS | TYPE_ERRORS)[text](two)


def test_a_plan_checks_new_arrays_and_writes_nothing_if_it_refuses(two):
    plan = Plan(two, {0: {1: [0]}, 1: {0: [0]}}, {1: {0: [1]}, 0: {1: [1]}})
    values = {0: ints(1, 2), 1: ints(3, 4)}
    plan.run(values)
    values[1] = read_only()
    with pytest.raises(RuntimeError, match="read-only"):
        plan.run(values)
    assert values[0].numpy().tolist() == [1, 3]


def test_a_plan_serves_any_number_of_arrays_and_names(two):
    plan = Plan(two, {0: {1: [0]}}, {1: {0: [1]}})
    rounds = [{gid: {str(n % 11): ints(n + gid, -1)} for gid in (0, 1)} for n in range(30)]
    for values in rounds:
        plan.run(values)
    assert [a.numpy().tolist() for x in rounds for a in x[1].values()] == [
        [n + 1, n] for n in range(30)
    ]


def test_a_message_within_one_memory_is_not_copied(two):
    array = ints(1)
    assert two.exchange({0: {1: {"a": array}}})[1][0]["a"] is array


def test_no_blocks_at_all():
    none = Blocks([])
    assert (none.count, none.all_gather({}), none.exclusive_scan({})) == (0, [], ({}, 0))
    assert none.exchange({}) == none.link_by_bounds({}) == Routing(none, {}, {}, max).send() == {}
    assert sort_by_key(none, {}) == ({}, None)
    Plan(none, {}, {}).run({})


def test_a_reply_is_zero_when_no_block_held_anything(two):
    routing = routed(two, lambda gid, points: [False])
    assert [points.shape for points, _ in routing.send().values()] == [(0, 2), (0, 2)]
    replies = routing.reply({0: {}, 1: {}}, {"a": tack.vec2(tack.u8)})
    assert_array_equal(replies[1]["a"].numpy(), np.zeros((1, 2), np.uint8), strict=True)


def test_holds_may_answer_in_one_buffer(two):
    answers = np.zeros(1)

    def holds(gid, points):
        answers[0] = gid
        return answers

    routing = Routing(two, {0: [[0.5, 0.5]], 1: []}, {0: BOX, 1: BOX}, holds)
    assert routing.destination[0].tolist() == [1]


@pytest.mark.parametrize("margin", [0, 1, 2.5, np.inf])
def test_links_match_a_comparison_of_all_pairs(margin):
    rng = np.random.default_rng(0)
    lower = rng.integers(0, 30, (80, 3)).astype(float)
    upper = lower + rng.integers(0, 6, (80, 3)) ** 2
    lower[0], upper[1, 0] = -np.inf, np.inf
    expected = {gid: [] for gid in range(80)}
    for a, b in itertools.permutations(range(80), 2):
        if all(lower[b] <= upper[a] + margin) and all(lower[a] - margin <= upper[b]):
            expected[a].append(b)
    boxes = dict(enumerate(zip(lower, upper, strict=True)))
    assert Blocks([DEVICE] * 80).link_by_bounds(boxes, margin) == expected


@pytest.mark.parametrize("sizes", [(0, 0), (50,), (1, 0, 3, 2, 0, 9, 1)])
def test_sorting_few_keys_without_values(device, sizes):
    keys = [np.random.default_rng(n).integers(-9, 9, n, np.int32) for n in sizes]
    ordered, values = sort_by_key(
        Blocks([device] * len(sizes)), dict(enumerate(map(tack.array, keys))), samples=1
    )
    parts = [each.numpy() for each in ordered.values()]
    assert values is None
    assert_array_equal(np.concatenate(parts), np.sort(np.concatenate(keys)), strict=True)
    assert sum(len(set(part)) for part in parts) == len(set(np.concatenate(keys)))


def test_a_key_error_crosses_ranks_without_gaining_quotes():
    error = Failure.of(KeyError("there is no field 'heat'")).on(2)
    assert (type(error), error.args) == (KeyError, ("rank 2: there is no field 'heat'",))
