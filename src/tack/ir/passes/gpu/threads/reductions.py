"""Each thread totals its own iterations, and each workgroup folds its threads' totals in halves.

The order of these operations decides the bits of a float sum, which are the same on every GPU.
"""

from tack.ir import nodes as ir
from tack.ir.analysis.workgroups import has_barrier
from tack.ir.builder import Builder
from tack.ir.passes.expand import combined
from tack.ir.passes.gpu.threads.gathering import Gatherer, Totals
from tack.ir.passes.gpu.threads.thread import Thread
from tack.ir.passes.gpu.threads.unrolling import rounds_to_overlap
from tack.ir.types import SIGNED, ScalarType, i32, i64, u32

_HALVINGS = ir.const(u32, ir.WORKGROUP_SIZE.bit_length() - 1)


def fold_in_workgroups(body: ir.Body, launch: ir.Launch) -> ir.Body:
    if not launch.partials or launch.groups is None:
        return body
    *setup, loop = body
    assert isinstance(loop, ir.Parallel)
    thread = Thread(loop)
    builder = thread.builder
    stride = builder.with_number("mul", launch.groups, ir.WORKGROUP_SIZE)
    # All the launch's reductions pass through one shared array, in turn.
    word, *others = dict.fromkeys(reduction.type for reduction in launch.partials)
    word = SIGNED[max(type.bits for type in (word, *others))] if others else word
    exchange = ir.Buffer(word, "exchange", ir.Space.SHARED, size=ir.WORKGROUP_SIZE)
    with builder.inside() as scope:
        totals = {each: builder.declare(each.name, each.identity) for each in launch.partials}
        _accumulate(thread, stride, totals)
        for reduction, total in totals.items():
            _fold(builder, reduction.op, total, exchange, launch.partials[reduction].buffer)
    threads = ir.Parallel((thread.number,), (stride,), scope.body, loop.span)
    return (*setup, *builder.scope.body, threads)


def _accumulate(thread: Thread, stride: ir.Value, totals: Totals) -> None:
    """A thread takes every `stride`th iteration, from the one with its own number."""
    builder, make, body = thread.builder, thread.builder.op, thread.loop.body
    ahead = make("add", make("sub", thread.total, thread.number), stride)
    rounds, turn = make("quot", builder.with_number("sub", ahead, 1), stride), ir.Index(i64, "turn")
    with builder.inside() as scope:
        position = make("add", thread.number, make("mul", turn, stride))
        Gatherer(thread, position, totals, {}).statements(body)
        if has_barrier(body) and not scope.has_ended:  # The next round reuses the shared arrays.
            builder.emit(ir.Barrier(builder.span))
    builder.emit(ir.For(turn, rounds, scope.body, builder.span, unroll=rounds_to_overlap(body)))


def _fold(
    builder: Builder, op: str, total: ir.Local, exchange: ir.Buffer, partials: ir.Buffer
) -> None:
    def load(place: ir.Value) -> ir.Value:
        return _with_bits_of(builder, builder.load(exchange, builder.cast(place, i64)), total.type)

    def store(value: ir.Value) -> None:
        word = _with_bits_of(builder, value, exchange.element)
        builder.store(exchange, builder.cast(member, i64), word)

    member = builder.cast(builder.emit(ir.Intrinsic("thread_id", i32, (), builder.span)), u32)
    store(builder.read(total))
    with builder.count(_HALVINGS) as halving:
        builder.emit(ir.Barrier(builder.span))
        half = builder.op("shr", ir.const(u32, ir.WORKGROUP_SIZE // 2), halving)
        with builder.when(builder.op("lt", member, half)):
            store(combined(builder, op, load(member), load(builder.op("add", member, half))))
    with builder.when(builder.with_number("eq", member, 0)):
        group = builder.emit(ir.Intrinsic("group_id", i64, (), builder.span))
        builder.store(partials, group, load(ir.const(u32, 0)))
    builder.emit(ir.Barrier(builder.span))


def _with_bits_of(builder: Builder, value: ir.Value, type: ScalarType) -> ir.Value:
    """The value of `type` that has the same low bits."""
    if value.type is type:
        return value
    if value.type.is_float:
        value = builder.op("bitcast", value, type=SIGNED[value.type.bits])
    if type.is_float:
        return builder.op("bitcast", builder.cast(value, SIGNED[type.bits]), type=type)
    return builder.cast(value, type)
