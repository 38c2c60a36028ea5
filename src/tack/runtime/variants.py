"""The call path: from a kernel and its arguments to compiled code, and on to the device."""

import os
import sys
import threading
import weakref
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from tack.frontend.definition import Definition
from tack.frontend.lowering import lower_kernel
from tack.frontend.names import Record
from tack.ir import nodes as ir
from tack.ir.diagnostics import render
from tack.ir.passes import build_program
from tack.ir.types import ScalarType, u8
from tack.runtime.arguments import Arguments
from tack.runtime.backend import Backend, Executable
from tack.runtime.buffers import DeviceBuffer
from tack.runtime.capabilities import check_capabilities
from tack.runtime.dispatch import is_debugging
from tack.runtime.plan import Call, Plan

# The compiler recurses over nested calls and branches. Those frames are Python's own, and take
# no C stack, so this limit is safe; the front end's limits come first.
_RECURSION_LIMIT = 100_000


class _Compiler:
    """One compilation at a time: threads that call a new kernel together compile it once."""

    lock = threading.RLock()

    @classmethod
    @contextmanager
    def running(cls) -> Iterator[None]:
        with cls.lock:
            limit = sys.getrecursionlimit()
            sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
            try:
                yield
            finally:
                sys.setrecursionlimit(limit)


os.register_at_fork(after_in_child=lambda: setattr(_Compiler, "lock", threading.RLock()))
compiling = _Compiler.running


@dataclass(eq=False, slots=True)
class Variant:
    plan: Plan
    referents: list[weakref.ref[Any]]  # Once one of these dies, no call can match again.
    executables: dict[bool, Executable] = field(default_factory=dict)  # By `is_disjoint`.


class Variants:
    """The compiled forms of one kernel."""

    def __init__(self, kernel: Definition, result_type: ScalarType | None, fast_math: bool) -> None:
        self._kernel, self._result_type, self._fast_math = kernel, result_type, fast_math
        self._record = Record()
        self._variants: dict[Hashable, list[Variant]] = {}
        self.compilations = 0

    def find(self, arguments: Arguments, backend: Backend) -> Variant:
        key = (arguments.signature, backend.code_key, is_debugging())
        variant = self._lookup(key, arguments.scalars)
        if variant is None:
            with compiling():
                variant = self._lookup(key, arguments.scalars)
                if variant is None:
                    variant = self._lower(arguments, backend, debug=key[-1])
                    self._forget_unreachable()
                    self._variants.setdefault(key, []).append(variant)
        return variant

    def _lookup(self, key: Hashable, scalars: Sequence[int | float]) -> Variant | None:
        for variant in self._variants.get(key, ()):
            pinned = variant.plan.lowered.pinned
            if not pinned or all(scalars[slot] == value for slot, value in pinned.items()):
                return variant
        return None

    def _lower(self, arguments: Arguments, backend: Backend, *, debug: bool) -> Variant:
        kernel, signature, scalars = self._kernel, arguments.signature, arguments.scalars
        lowered = lower_kernel(
            kernel, self._result_type, signature, scalars, self._record, debug=debug
        )
        program = build_program(
            kernel.name,
            lowered.body,
            group_size=backend.reduction_group_size,
            fast_math=self._fast_math,
        )
        plan = Plan(lowered, program)
        check_capabilities(plan, backend)
        return Variant(plan, arguments.referents)

    def _forget_unreachable(self) -> None:
        self._variants = {
            key: variants
            for key, variants in self._variants.items()
            if all(referent() is not None for referent in variants[0].referents)
        }

    def run(self, arguments: Arguments, backend: Backend) -> int | float | None:
        """Every check comes before the first launch, so a refused call changes nothing."""
        variant = self.find(arguments, backend)
        plan, buffers = variant.plan, arguments.buffers
        check_alignment(plan, buffers, backend)
        for slot, buffer in plan.written.items():
            if not arguments.writable[slot]:
                problem = (
                    f"kernel '{plan.program.name}' writes to '{buffer.name}', which is read-only"
                )
                raise ValueError(f"{problem}: pass a writable array, or a copy")
        sizes = plan.sizes(arguments.scalars)
        for launch, size in zip(plan.program.launches, sizes, strict=True):
            if size.iterations > backend.max_iterations:
                problem = (
                    f"{size.iterations:,} iterations are too many: "
                    f"one {backend.label} launch takes at most {backend.max_iterations:,}"
                )
                raise ValueError(render(launch.loop.span, problem, "move some into an inner loop"))

        is_disjoint = are_disjoint(plan, buffers)
        executable = variant.executables.get(is_disjoint) or self._compile(
            variant, backend, is_disjoint
        )
        scratch = backend.allocate_array(u8, (plan.scratch_bytes,)) if plan.scratch_bytes else None
        try:
            executable.run(backend, Call(buffers, arguments.scalars, sizes, scratch, plan.offsets))
            return _outcome(plan, scratch) if scratch and plan.output_bytes else None
        except RuntimeError as error:
            raise RuntimeError(
                f"kernel '{plan.program.name}' failed on {backend}: {error}"
            ) from error

    def _compile(self, variant: Variant, backend: Backend, is_disjoint: bool) -> Executable:
        with compiling():
            if is_disjoint not in variant.executables:
                try:
                    executable = backend.compile(variant.plan, is_disjoint=is_disjoint)
                except RuntimeError as error:
                    name = self._kernel.name
                    raise RuntimeError(
                        f"kernel '{name}' did not compile for {backend}: {error}"
                    ) from error
                variant.executables[is_disjoint] = executable
                self.compilations += 1
            return variant.executables[is_disjoint]


def are_disjoint(plan: Plan, buffers: Sequence[DeviceBuffer]) -> bool:
    """Whether no written array shares memory with another that the kernel uses."""
    read_end = written_end = 0
    for start, slot in sorted([(buffers[slot].address, slot) for slot in plan.used]):
        if nbytes := buffers[slot].nbytes:
            is_written = slot in plan.written
            if start < written_end or (is_written and start < read_end):
                return False
            if is_written:
                written_end = start + nbytes
            else:
                read_end = max(read_end, start + nbytes)
    return True


def check_alignment(plan: Plan, buffers: Sequence[DeviceBuffer], backend: Backend) -> None:
    for slot in plan.atomics if backend.supports_unaligned_access else plan.used:
        buffer = buffers[slot]
        if buffer.address % buffer.dtype.itemsize and buffer.size:
            raise ValueError(
                f"'{plan.used[slot].name}' is misaligned: kernel '{plan.program.name}' needs its "
                f"address to be a multiple of {buffer.dtype.itemsize}. Pass a copy"
            )


def _outcome(plan: Plan, scratch: DeviceBuffer) -> int | float | None:
    """Wait for the launches; give their result, or raise what debug mode found."""
    raw = scratch.read_range(0, plan.output_bytes)

    def read(buffer: ir.Buffer) -> list[Any]:
        start = plan.offsets[buffer]
        return list(raw[start : start + buffer.nbytes].view(buffer.element.numpy_dtype).tolist())

    report, result = plan.lowered.report, plan.lowered.result
    if report is not None:
        error = report.error(plan.program.name, read(report.failures)[0], read(report.first))
        if error is not None:
            raise error
    return None if result is None else read(result)[0]
