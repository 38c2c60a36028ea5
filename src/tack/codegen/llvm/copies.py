"""A thread's own copies of the arrays that a launch only accumulates into.

Plain updates of a copy are several times quicker than atomics, and threads do not fight over its
cache lines. A thread calls `open(arguments, context, threads)` before its chunks, which fills in a
pointer for each array that is worth copying, and `merge(arguments, context)` after them.
"""

from tack.codegen.llvm import instructions
from tack.codegen.llvm.scalar import ScalarEmitter
from tack.codegen.llvm.text import Operand, constant, long, type_name
from tack.ir import nodes as ir
from tack.ir.passes.cpu.strategy import Copy, Strategy
from tack.ir.types import f64

DECLARATIONS = "declare ptr @aligned_alloc(i64, i64)\ndeclare void @free(ptr)"

# A copy pays only if the thread makes this many updates for each element, and this many more.
_UPDATES_PER_ELEMENT, _UPDATES_PER_COPY = 1, 256
_MOST_BYTES = 64 * 2**20
_LINE = 128


def open_copies(emitter: ScalarEmitter, strategy: Strategy) -> None:
    code, launch = emitter.code, strategy.launch
    emitter.body(launch.setup)
    share = code.binary("udiv", emitter.product(launch.loop.counts), Operand("i64", "%threads"))
    for number, (buffer, each) in enumerate(strategy.copies.items()):
        length, type = emitter.product(buffer.length), buffer.element
        cost = code.binary("mul", length, long(_UPDATES_PER_ELEMENT))
        cost = code.convert("uitofp", code.binary("add", cost, long(_UPDATES_PER_COPY)), "double")
        gain = code.convert("uitofp", share, "double")
        gain = code.binary("fmul", gain, _updates_per_iteration(emitter, each))
        fits = code.compare("icmp ule", length, long(_MOST_BYTES // type.itemsize))
        with code.when(code.binary("and", fits, code.compare("fcmp oge", gain, cost))):
            nbytes = code.binary("mul", length, long(type.itemsize))
            nbytes = code.binary("add", code.binary("or", nbytes, long(_LINE - 1)), long(1))
            copy = code.call("ptr", "@aligned_alloc", long(_LINE), nbytes)
            code.set(slot_of(emitter, number), copy)
            with code.when(code.exists(copy)), code.count(long(0), length) as index:
                identity = constant(ir.identity(each.op, type))
                emitter.store(code.offset(type_name(type), copy.name, index), identity)


def _updates_per_iteration(emitter: ScalarEmitter, copy: Copy) -> Operand:
    code, total = emitter.code, constant(ir.const(f64, 0))
    emitter.body(copy.counting)
    for counts, factor in copy.updates.items():
        term = constant(ir.const(f64, factor))
        for count in counts:
            rounds = code.convert("uitofp", emitter.scalar(count), "double")
            term = code.binary("fmul", term, rounds)
        total = code.binary("fadd", total, term)
    return total


def merge_copies(emitter: ScalarEmitter, strategy: Strategy) -> None:
    """It takes atomics, as other threads may be merging their copies meanwhile."""
    code = emitter.code
    for number, (buffer, (op, _, _)) in enumerate(strategy.copies.items()):
        copy, type = code.get(slot_of(emitter, number)), buffer.element
        with code.when(code.exists(copy)):
            with code.count(long(0), emitter.product(buffer.length)) as index:
                address = code.offset(type_name(type), copy.name, index)
                value = emitter.load(type_name(type), address)
                pair = value, constant(ir.identity(op, type))
                bits = [code.convert("bitcast", each, f"i{type.bits}") for each in pair]
                with code.when(code.compare("icmp ne", *bits)):
                    instructions.atomic(code, op, type, emitter.address(buffer, index), value)
            code.do(f"call void @free({copy})")


def slot_of(emitter: ScalarEmitter, number: int) -> Operand:
    return emitter.code.offset("ptr", "%context", long(number))
