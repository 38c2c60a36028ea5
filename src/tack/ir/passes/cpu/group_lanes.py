"""How a launch with workgroups runs: which of its stretches get SIMD lanes, and how many."""

from collections.abc import Container, Mapping
from dataclasses import replace
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.accumulators import observed_atomics
from tack.ir.analysis.ranges import Ranges
from tack.ir.machine import Choice, Machine
from tack.ir.passes.cpu.choice import choose
from tack.ir.passes.cpu.loop_forms import LoopForms, Vectors, with_sums_spelled
from tack.ir.passes.cpu.workgroups import split_at_barriers
from tack.ir.types import i64

_MOST_GROUPS = ir.const(i64, 2**63 // ir.WORKGROUP_SIZE)


class Groups(NamedTuple):
    loop: ir.Parallel  # Over the workgroups. Its count is only a limit.
    sweeps: Mapping[ir.Index, Vectors]  # The loops in it that have lanes.
    tallies: list[ir.Buffer]  # Shared arrays whose atomics can be plain updates, as on a copy.
    choice: Choice


def groups_for(
    launch: ir.Launch, machine: Machine, copied: Container[ir.Buffer], *, is_disjoint: bool
) -> Groups:
    """Each thread accumulates into its own copy of the `copied` arrays, if nothing overlaps."""
    spelled = replace(launch.loop, body=with_sums_spelled(launch.loop.body))
    index, body, counters = split_at_barriers(spelled)
    loop = ir.Parallel((index,), (_MOST_GROUPS,), body, spelled.span)
    ranges, sweeps, choices = Ranges((*launch.setup, loop)), {}, []
    for node in ir.walk(body):
        if isinstance(node, ir.For) and node.index in counters:
            rounds = ir.Parallel((node.index,), (node.count,), node.body, node.span)
            forms = LoopForms(rounds, ranges, is_disjoint, copied if is_disjoint else ())
            # The lanes decide the order of a float reduction, so overlap must not change them.
            deciding = forms if is_disjoint else LoopForms(rounds, ranges, True, copied)
            choices.append(choice := choose(deciding, machine, {})[0])
            if choice.lanes > 1:
                sweeps[node.index] = forms.vectors(choice.lanes)
    reason = f"{len(sweeps)} of a workgroup's {len(choices)} stretches between barriers have lanes"
    if scalar := [choice for choice in choices if choice.lanes == 1]:
        reason += f"; for the first without, {scalar[0].reason}"
    lanes = max((choice.lanes for choice in choices), default=1)
    return Groups(loop, sweeps, _tallies(body), Choice(lanes, reason, has_workgroups=True))


def _tallies(body: ir.Body) -> list[ir.Buffer]:
    """One thread runs a whole group, so nothing else can reach its shared arrays."""
    atomics = [node for node in ir.walk(body) if isinstance(node, ir.Atomic)]
    observed = observed_atomics(body)
    ruled_out = {n.buffer for n in atomics if n in observed or n.op not in ("add", "min", "max")}
    buffers = dict.fromkeys(node.buffer for node in atomics)
    return [each for each in buffers if each.space is ir.Space.SHARED and each not in ruled_out]
