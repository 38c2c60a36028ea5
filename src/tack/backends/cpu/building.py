"""From a program to machine code. A process that finds all its code cached never imports this."""

import itertools
import json
from collections.abc import Mapping, Sequence
from functools import partial

from tack.backends.cpu.machine_code import MachineCode, Version
from tack.codegen.llvm.module import Module
from tack.ir import nodes as ir
from tack.ir.analysis.workgroups import uses_workgroup
from tack.ir.machine import Machine
from tack.ir.passes.cpu.strategy import Strategy, candidates_for, plain_strategy, strategy_for
from tack.runtime.disk import files, serialize
from tack.runtime.disk.entries import code_key, programs_among
from tack.runtime.jit import jit
from tack.runtime.system.locks import compiling, however_deep


def likeliest_module(program: ir.Program, machine: Machine, *, is_disjoint: bool) -> Module:
    strategies = [strategy_for(each, machine, is_disjoint=is_disjoint) for each in program.launches]
    return Module(program, machine, strategies)


def draft(program: ir.Program, machine: Machine, *, is_disjoint: bool) -> MachineCode | None:
    """None if it might not give the bits of the tuned code, or if the program has workgroups.

    Lanes and a thread's own copies both regroup the floats that many iterations combine. They also
    change which iteration an integer atomic serves first, but so does the number of threads.
    """
    statements = (node for launch in program.launches for node in ir.walk(launch.loop.body))
    combining = (node for node in statements if isinstance(node, (ir.Atomic, ir.Accumulate)))
    if program.fast_math or any(node.value.type.is_float for node in combining):
        return None
    if any(uses_workgroup(launch.loop.body) for launch in program.launches):
        return None
    version = _version(program, machine, list(map(plain_strategy, program.launches)), level=0)
    launches = program.launches
    return MachineCode(is_disjoint, True, [version], [1] * len(launches), [{} for _ in launches])


def tuned(program: ir.Program, machine: Machine, *, is_disjoint: bool) -> MachineCode:
    """With the likeliest candidate for each launch."""
    candidates = _candidates(program, machine, is_disjoint)
    version = _version(program, machine, [each[0] for each in candidates])
    counts = list(map(len, candidates))
    return MachineCode(is_disjoint, False, [version], counts, [{} for _ in counts])


def completed(code: MachineCode, program: ir.Program, machine: Machine) -> MachineCode:
    """With the versions that it lacks."""
    candidates = _candidates(program, machine, code.is_disjoint)
    more = [
        _version(program, machine, [each[min(number, len(each) - 1)] for each in candidates])
        for number in range(len(code.versions), max(code.candidates))
    ]
    return code._replace(versions=[*code.versions, *more])


def improved(parts: Sequence[bytes]) -> list[bytes]:
    """The artifact that follows another. It takes and gives bytes, so an assistant can run it."""
    described, graph, positions, *artifact = parts
    machine, code = Machine(*json.loads(described)), MachineCode.of(artifact)
    program = serialize.decode(graph, positions)
    if code.is_draft:
        return tuned(program, machine, is_disjoint=code.is_disjoint).artifact()
    return completed(code, program, machine).artifact()


def tuned_entries(entries: Mapping[str, Sequence[bytes]]) -> dict[str, list[bytes]]:
    """What is to replace this machine's drafts among the disk cache's entries, by file name."""
    replacements = {}
    for encoded, is_disjoint in itertools.product(programs_among(entries), (True, False)):
        with compiling():
            key = code_key(files.digest(encoded[0]), jit().identity, is_disjoint)
            if key and (artifact := entries.get(key.name)) and MachineCode.of(artifact).is_draft:
                parts = [json.dumps(jit().machine).encode(), *encoded, *artifact]
                replacements[key.name] = however_deep(partial(improved, parts))
    return replacements


def _candidates(program: ir.Program, machine: Machine, is_disjoint: bool) -> list[list[Strategy]]:
    if program.fast_math:  # LLVM would reorder each candidate's arithmetic in its own way.
        return [[strategy_for(x, machine, is_disjoint=is_disjoint)] for x in program.launches]
    return [candidates_for(x, machine, is_disjoint=is_disjoint) for x in program.launches]


def _version(
    program: ir.Program, machine: Machine, strategies: list[Strategy], level: int = 3
) -> Version:
    module = Module(program, machine, strategies)
    image = jit().assemble(module.text, level)
    return Version(module.choices, module.local_bytes, module.exports, image)
