"""SIMD code for each kind of processor. Any CPU runs it, as LLVM splits what is too wide."""

import functools
import re

import llvmlite.binding as llvm

import tack
from tack.backends.cpu.backend import CpuBackend
from tack.ir.machine import Machine

REGISTER_BITS = (128, 256, 512)


@functools.cache
def cpu(bits, policy="simd", threads=None):
    machine = Machine(bits, has_masked_memory=bits == 512)
    return tack.Device(CpuBackend(threads, policy, machine))


def source(kernel, *arguments, bits=256):
    with cpu(bits, "auto"):
        return tack.inspect(kernel, *[a.copy() if hasattr(a, "copy") else a for a in arguments])


# --- What generated code does, as LLVM's own parser reads it ---


def chosen_lanes(text):
    """Along the first launch's parallel loop."""
    return int(re.search(r"SIMD, (\d+) lanes", text.splitlines()[0])[1])


def instructions(text):
    """In the order in which they are written, apart from the traffic of stack slots."""
    for function in llvm.parse_assembly(text).functions:
        own = [each for block in function.blocks for each in block.instructions]
        slots = {each.name for each in own if each.opcode == "alloca"}
        for each in own:
            if each.opcode not in ("load", "store") or [*each.operands][-1].name not in slots:
                yield each


def width_of(instruction):
    """How many elements it gives, or for a store takes."""
    type = next(instruction.operands).type if instruction.opcode == "store" else instruction.type
    return type.element_count if type.is_vector else 1


def widths(text, opcode):
    """Of each instruction of one kind. Masked accesses and gathers are calls, so do not count."""
    return [width_of(each) for each in instructions(text) if each.opcode == opcode]


def gives_vector_of(instruction, kind):
    """`kind` is "integer", "float" or "double"."""
    return instruction.type.is_vector and next(instruction.type.elements).type_kind.name == kind


def calls(text, word):
    """The arguments of each call of a function with `word` in its name."""
    found = [[*each.operands] for each in instructions(text) if each.opcode == "call"]
    return [arguments for *arguments, function in found if word in function.name]
