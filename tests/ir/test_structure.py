"""The passes that reshape control flow for C dialects, against the interpreter."""

import random
from dataclasses import replace

import pytest
from fuzz import compare
from fuzz.writing.generate import generate
from support.ir_writing import (
    array,
    emit_block,
    emit_for,
    emit_if,
    int32,
    nodes_in,
    optimized,
    param,
)

import tack
from tack.backends.interpreter import InterpreterBackend
from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.diagnostics import NOWHERE
from tack.ir.interpreter import interpret
from tack.ir.passes.gpu.breaks import exits_to_breaks
from tack.ir.passes.gpu.nesting import flatten_branches
from tack.ir.types import i32, u32
from tack.ir.verifier import verify

TRACE = array(u32)
PASSES = {
    "breaks": exits_to_breaks,
    "flat": lambda body: flatten_branches(body, most_nested=0),
    "both": lambda body: flatten_branches(exits_to_breaks(body), most_nested=2),
}


class Maze:
    """Random control flow. A hash of the path so far decides each branch, and is the result."""

    def __init__(self, seed):
        self._rng, self._builder = random.Random(seed), Builder()
        self._builder.store(TRACE, int32(0), param(u32))
        emit_block(self._builder, lambda label: self._fill(5, [label], [], []))
        self.body = self._builder.scope.body

    def _step(self, values, locals):
        builder, rng = self._builder, self._rng
        path = builder.with_number("mul", builder.load(TRACE, int32(0)), 747796405)
        path = builder.with_number("add", path, rng.getrandbits(32))
        for value in [*rng.sample(values, bool(values)), *map(builder.read, locals[-2:])]:
            path = builder.op("xor", path, value)
        builder.store(TRACE, int32(0), path)
        return path

    def _fill(self, depth, labels, values, locals):
        builder, rng = self._builder, self._rng

        def inner(*more):
            self._fill(depth - 1, [*labels, *more], values, locals)

        for _ in range(rng.randint(1, 3)):
            values = [*values, path := self._step(values, locals)]
            kind = rng.choice("iiibbfld" if depth else "d")
            if kind == "i":
                emit_if(builder, builder.with_number("lt", path, 2**31), inner, inner)
            elif kind == "b":
                emit_block(builder, inner)
            elif kind == "f":
                emit_for(builder, int32(2), lambda index: inner())
            elif kind == "l":
                emit_block(builder, lambda label: self._loop(label, inner))
            elif locals and rng.random() < 0.5:
                builder.assign(rng.choice(locals), path)
            else:
                locals = [*locals, builder.declare("x", path)]
            if builder.scope.has_ended:
                return
        if rng.random() < 0.25:
            builder.exit(rng.choice(labels))

    def _loop(self, label, inner):
        builder = self._builder
        with builder.inside() as scope:
            is_over = builder.with_number("lt", self._step([], []), 2**31)
            emit_if(builder, is_over, lambda: builder.exit(label))
            inner(label)
        builder.emit(ir.Loop(scope.body, NOWHERE))


def trace(body, start):
    cells = [0]
    interpret(body, [start], {TRACE: cells})
    return cells[0]


def jumps(body, reached=None):
    """The exits that C's `break` would send elsewhere. `reached` is where it goes from here."""
    found = []
    for node in body:
        if isinstance(node, ir.Exit) and node.label is not reached:
            found.append(node)
        elif isinstance(node, ir.Block) and node.body and is_loop(last := node.body[-1]):
            found += jumps(node.body[:-1] + last.body, node.label)
        elif isinstance(node, ir.Block):
            found += jumps(node.body, node.label)
        else:
            inside = None if is_loop(node) else reached
            found += [each for inner in ir.bodies_of(node) for each in jumps(inner, inside)]
    return found


def is_loop(node):
    return isinstance(node, (ir.Loop, ir.For))


def depth(body):
    return max([1 + depth(inner) for node in body for inner in ir.bodies_of(node)], default=0)


@pytest.mark.parametrize("name", PASSES)
def test_every_path_through_a_maze_stays_the_same(name):
    with_jumps = 0
    for seed in range(24):
        before = Maze(seed).body
        after = PASSES[name](before)
        verify(after, after=name)
        assert [trace(after, k) for k in range(6)] == [trace(before, k) for k in range(6)], seed
        assert name == "flat" or not jumps(after), seed
        with_jumps += bool(jumps(before))
    assert with_jumps > 12


class Reshaping(InterpreterBackend):
    code_key = "reshaping"
    changed = 0

    def load(self, plan, artifact):
        before = optimized(plan.unoptimized)
        after = flatten_branches(exits_to_breaks(before), most_nested=1)
        verify(after, after="reshaping")
        assert not jumps(after)
        self.changed += bool(jumps(before))
        return super().load(replace(plan, unoptimized=after), artifact)


def test_generated_kernels_keep_their_results(monkeypatch):
    backend, others = Reshaping(), compare._device
    reshaping = tack.Device(backend)
    monkeypatch.setattr(compare, "_device", lambda n: reshaping if n == "reshaping" else others(n))
    for seed in range(400):
        case, expected = generate(seed)
        if "break" in case.source or case.source.count("return") > 2:
            assert compare.compare(case, expected, ["reshaping"]) is None, seed
        if backend.changed == 5:
            break
    assert backend.changed == 5


def test_a_plain_break_needs_no_counter():
    builder = Builder()

    def search(label):
        def test(index):
            emit_if(builder, builder.op("eq", index, param(i32)), lambda: builder.exit(label))

        emit_for(builder, int32(9), test)

    emit_block(builder, search)
    after = exits_to_breaks(builder.scope.body)
    assert len(nodes_in(after, ir.Block)) == 1 and not nodes_in(after, ir.Declare)


def nested(count, wrap):
    builder = Builder()

    def level(labels):
        if len(labels) < count:
            wrap(builder, labels, level)

    level([])
    return builder.scope.body


def test_exits_from_every_depth_cost_a_fixed_number_of_statements_each():
    def wrap(builder, labels, level):
        def inside(label):
            leaves = builder.with_number("eq", param(i32), len(labels))
            emit_if(builder, leaves, lambda: builder.exit([*labels, label][0]))
            level([*labels, label])

        emit_block(builder, inside)

    small, large = (len(list(ir.walk(exits_to_breaks(nested(n, wrap))))) for n in (20, 40))
    assert large < 2.1 * small


def test_a_long_chain_becomes_shallow_and_a_short_one_stays():
    def wrap(builder, labels, level):
        matches = builder.with_number("eq", param(u32), len(labels))
        found = ir.const(u32, len(labels) ** 2)
        store = builder.store
        emit_if(
            builder, matches, lambda: store(TRACE, int32(0), found), lambda: level([*labels, 0])
        )

    short, long = nested(10, wrap), flatten_branches(nested(60, wrap), most_nested=10)
    assert flatten_branches(short, most_nested=10) is short
    assert depth(long) == 11
    assert [trace(long, k) for k in range(61)] == [*(k * k for k in range(60)), 0]
