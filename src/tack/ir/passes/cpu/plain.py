"""The strategy that takes no analysis: one iteration at a time, just as the launch has it."""

from tack.ir import nodes as ir
from tack.ir.machine import Choice
from tack.ir.passes.cpu.strategy import Strategy, beyond_the_stack, routine_vectors
from tack.ir.types import i32

_NOTHING = ir.Routine("nothing", (), (), ir.Local(i32, "result"), is_cold=False)


def has_plain_form(program: ir.Program) -> bool:
    """Whether plain code gives the bits that tuned code would.

    Lanes and a thread's own copies both regroup floats that many iterations combine. They also
    change which iteration an integer atomic serves first, but so does the number of threads.
    """
    return not program.fast_math and not any(
        node.value.type.is_float
        for launch in program.launches
        for node in ir.walk(launch.loop.body)
        if isinstance(node, (ir.Atomic, ir.Accumulate))
    )


def plain_strategy(launch: ir.Launch) -> Strategy:
    choice, no_findings = Choice(1, "a draft"), routine_vectors(_NOTHING, 1)
    return Strategy(launch, False, choice, no_findings, {}, {}, list(beyond_the_stack(launch, 1)))
