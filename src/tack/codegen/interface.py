"""How the host hands a launch its arguments."""

import re

from tack.ir import nodes as ir
from tack.ir.analysis.accumulators import find_accumulators
from tack.ir.analysis.dependencies import without_casts
from tack.ir.diagnostics import InternalError

# The Python function that CPU code prints through. It takes JSON with the texts and the struct
# codes, and the address of the values.
PRINTER = "tack_printer"


class Interface:
    """The buffers and scalars that one launch uses. It takes them in that order, a word each."""

    def __init__(self, launch: ir.Launch) -> None:
        partials = [each.buffer for each in launch.partials.values()]
        records = [launch.faults.record] if launch.faults else []
        touched = dict.fromkeys([*ir.buffers_of(launch.body), *partials, *records])
        self.buffers = [b for b in touched if b.space in (ir.Space.ARGUMENT, ir.Space.SCRATCH)]
        for_teams = launch.tiling.body if isinstance(launch.tiling, ir.Teams) else ()
        statements = list(ir.walk(launch.body + for_teams))
        used = [value for node in statements for value in ir.operands_of(node)]
        used += [factor for buffer in find_accumulators(launch.loop) for factor in buffer.length]
        used += [launch.faults.kernel] if launch.faults else []
        self.params = [value for value in dict.fromkeys(used) if isinstance(value, ir.Param)]
        samples = [n for n in statements if isinstance(n, ir.Intrinsic) and n.op == "sample"]
        self.textures = list(dict.fromkeys(map(texture_of, samples)))  # Some of the `params`.
        self._atomic = {node.buffer for node in statements if isinstance(node, ir.Atomic)}
        self._atomic.update(records)
        self.written = self._atomic | {n.buffer for n in statements if isinstance(n, ir.Store)}
        self.written.update(partials)
        if any(isinstance(node, ir.Atomic) and node.is_ordered for node in statements):
            self._atomic = self.written  # A lock passes on what other iterations have stored.

    def is_exclusive(self, buffer: ir.Buffer, is_disjoint: bool) -> bool:
        """Whether nothing but this pointer can change what an iteration reads through it."""
        return buffer not in self._atomic and (is_disjoint or buffer.space is ir.Space.SCRATCH)


def texture_of(sample: ir.Intrinsic) -> ir.Param:
    """The scalar argument that holds the texture's handle."""
    handle = without_casts(sample.operands[0])
    if not isinstance(handle, ir.Param):
        raise InternalError("a texture's handle is not an argument")
    return handle


def identifier(name: str) -> str:
    """A user's name, reduced to what is safe in any generated source. Callers make it unique."""
    return re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:40]


def entry_name(program: ir.Program, number: int) -> str:
    return f"tack_{number}_{identifier(program.name)}"
