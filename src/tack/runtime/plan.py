"""What the host needs in order to run a kernel for one signature. All of it can be stored."""

import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from tack.ir import nodes as ir
from tack.ir.arithmetic import STRUCT_CODES, convert
from tack.ir.assumptions import Assumptions
from tack.ir.diagnostics import Span, render
from tack.ir.faults import Fault
from tack.ir.interpreter import evaluate_pure
from tack.ir.operations import OPERATIONS
from tack.ir.tables import Tables
from tack.ir.types import ScalarType
from tack.runtime import fault_reports
from tack.runtime.buffers import DeviceBuffer

if TYPE_CHECKING:
    from tack.frontend.lowering import Lowered
    from tack.ir.analysis.claims import Claims

OVERFLOWING = {"add": "+", "sub": "-", "mul": "*"}


class Size(NamedTuple):
    """How large one launch is."""

    iterations: int
    groups: int | None  # If it has reductions, or on a GPU a tiling that counts them.


@dataclass(eq=False)
class Step:
    """One launch, from the outside. It takes a word for each buffer, then for each scalar."""

    entry: str
    buffers: list[ir.Buffer]
    params: list[ir.Param]
    textures: list[int]  # The scalar slots that hold the handles of those it samples.
    operations: list[ir.Op | ir.Call]  # These compute `counts` and `groups`.
    counts: tuple[ir.Value, ...]
    groups: ir.Value | None
    exact: list[ir.Op]  # Those among the operations that must not overflow.
    needs_whole_workgroups: bool
    has_teams: bool  # Its threads share rows, with barriers that the kernel did not ask for.
    is_predictable: bool  # How long an iteration takes hardly depends on the data.
    span: Span

    @cached_property
    def packer(self) -> struct.Struct:
        codes = [f"{STRUCT_CODES[p.type.name]}{8 - p.type.itemsize}x" for p in self.params]
        return struct.Struct(f"={len(self.buffers)}Q{''.join(codes)}")

    def size(self, scalars: Sequence[int | float]) -> Size:
        results = [*self.counts, *filter(None, [self.groups])]
        inputs = [operand for node in self.exact for operand in node.operands]
        values = evaluate_pure(self.operations, [*results, *inputs], scalars)
        pairs = values[len(results) :]
        for node, a, b in zip(self.exact, pairs[::2], pairs[1::2], strict=True):
            exact = OPERATIONS[node.op].meaning(a, b)
            if not node.type.holds(exact):  # It would wrap, and the loop would stop short.
                problem = (
                    f"the loop bound {a} {OVERFLOWING[node.op]} {b} overflows {node.type.name}"
                )
                hint = "cast an operand with tack.i64(), or loop over tack.ndindex()"
                if node.type.bits == 64:
                    hint = "no loop can count that far: check the arguments that the bound uses"
                raise ValueError(render(node.span, problem, hint))
        iterations = math.prod(count % 2**64 for count in values[: len(self.counts)])
        if self.needs_whole_workgroups and iterations % ir.WORKGROUP_SIZE:
            problem = (
                "a loop with barriers or block reductions needs a multiple of "
                f"{ir.WORKGROUP_SIZE} iterations, not {iterations}"
            )
            hint = "round the count up, and guard the accesses with `if i < n`"
            raise ValueError(render(self.span, problem, hint))
        return Size(iterations, None if self.groups is None else values[len(self.counts)])


@dataclass(eq=False)
class Outline:
    name: str
    steps: list[Step]
    used: dict[int, ir.Buffer]  # The array arguments, by slot.
    written: dict[int, ir.Buffer]
    atomic: dict[int, ir.Buffer]
    pinned: dict[int, int | float]  # The code is valid only while these slots hold these values.
    offsets: dict[ir.Buffer, int]  # Into the scratch memory, which starts with the result.
    scratch_bytes: int
    result: ScalarType | None
    bets: dict[int, int]  # The pinned extents that were compiled in only for speed.
    assumptions: Assumptions
    sites: tuple[Fault, ...]  # Of the checks that run on the device.
    notes: list[str]  # For `inspect`.
    transcript: ir.Transcript | None  # On a GPU, if it prints.
    tables: Tables | None = None  # Those that another plan could have compiled in.

    @cached_property
    def spans(self) -> list[int]:
        """The used slots, with the written ones first. One field stands for all of its records'."""
        slots: dict[int, int] = {}
        for slot, buffer in (self.written | self.used).items():
            slots.setdefault(slot if buffer.first_field is None else buffer.first_field, slot)
        return list(slots.values())


@dataclass(eq=False)
class Plan:
    """An outline, and the program behind it, which a call that finds its code cached skips."""

    outline: Outline
    load_program: Callable[[], ir.Program]
    digest: str | None = None  # Of the program, if its code may be cached.
    encoded: Sequence[bytes] = ()  # The program, as the disk cache has it.
    unoptimized: ir.Body = ()  # For the interpreter, which caches nothing.
    claims: "Claims | None" = None  # Made anew if a plan from the disk cache needs them.
    lowered: "Lowered | None" = None  # With `claims`, it spares a fallback the front end.
    _last_sizes: tuple[object, list[Size]] = field(default=(None, []), repr=False)

    @cached_property
    def program(self) -> ir.Program:
        return self.load_program()

    def forget_ir(self, load_program: Callable[[], ir.Program]) -> None:
        """Become as light as a plan from the disk cache. The garbage collector scans what stays."""
        self.load_program, self.unoptimized, self.claims, self.lowered = (
            load_program,
            (),
            None,
            None,
        )
        vars(self).pop("program", None)

    @cached_property
    def number(self) -> int:
        """By which a fault record names it."""
        return fault_reports.register(self, self.outline.name, self.outline.sites)

    @property
    def steps(self) -> list[Step]:
        return self.outline.steps

    @cached_property
    def _size_slots(self) -> list[int]:
        inputs = [v for step in self.steps for v in (*step.counts, step.groups)]
        inputs += [v for step in self.steps for node in step.operations for v in node.operands]
        return sorted({value.slot for value in inputs if isinstance(value, ir.Param)})

    def sizes(self, scalars: Sequence[int | float]) -> list[Size]:
        key = [scalars[slot] for slot in self._size_slots]
        last_key, sizes = self._last_sizes  # One attribute, so that threads see a matching pair.
        if last_key != key:
            sizes = [step.size(scalars) for step in self.steps]
            self._last_sizes = key, sizes
        return sizes


class Call(NamedTuple):
    """What a compiled kernel needs for one run."""

    buffers: Sequence[DeviceBuffer]
    scalars: Sequence[int | float]
    sizes: Sequence[Size]
    scratch: DeviceBuffer | None
    offsets: dict[ir.Buffer, int]
    stream: int | None = None  # The driver's handle of another library's stream, to launch on.

    def pack(self, step: Step) -> bytes:
        own, offsets, scalars = self.buffers, self.offsets, self.scalars
        base = 0 if self.scratch is None else self.scratch.address
        addresses = [
            own[b.slot].address if b.slot >= 0 else base + offsets[b] for b in step.buffers
        ]
        try:
            return step.packer.pack(*addresses, *[scalars[param.slot] for param in step.params])
        except OverflowError:  # A float beyond f32, which becomes an infinity.
            values = [convert(scalars[param.slot], param.type) for param in step.params]
            return step.packer.pack(*addresses, *values)
