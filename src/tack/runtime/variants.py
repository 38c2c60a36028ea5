"""The Python call path: from a kernel and its arguments to compiled code, and on to the device."""

import weakref
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

from tack.frontend.definition import Definition, Record
from tack.ir import nodes as ir
from tack.ir.diagnostics import render
from tack.ir.types import ScalarType, u8
from tack.runtime.arguments import Arguments
from tack.runtime.backend import Backend, Executable
from tack.runtime.buffers import DeviceBuffer
from tack.runtime.disk import store
from tack.runtime.disk.fingerprint import Fingerprint
from tack.runtime.disk.plans import cached_executable, cached_plan, is_bundled
from tack.runtime.dispatch import is_debugging
from tack.runtime.locks import compiling, however_deep, import_late
from tack.runtime.plan import Call, Outline, Plan, Size
from tack.runtime.shapes import bets_on_extents


class Variant(NamedTuple):
    plan: Plan
    referents: list[weakref.ref[Any]]  # Once one of these dies, no call can match again.
    executables: dict[bool, Executable]  # By whether the arrays are disjoint.


class Variants:
    """The compiled forms of one kernel."""

    def __init__(self, kernel: Definition, result_type: ScalarType | None, fast_math: bool) -> None:
        self._kernel, self._result_type, self._fast_math = kernel, result_type, fast_math
        self._record = Record()
        self._variants: dict[Hashable, list[Variant]] = {}
        self.compilations = 0  # Loads from the disk cache count too.

    def find(self, arguments: Arguments, backend: Backend) -> Variant:
        debug = is_debugging()
        key = (arguments.signature, backend.code_key, debug)
        if variant := self._lookup(key, arguments.scalars):
            return variant
        with compiling():
            if variant := self._lookup(key, arguments.scalars):  # Another thread compiled it.
                return variant
            # The first call's short extents are a bet. Once it is lost, none is made.
            is_first = key not in self._variants and not debug
            bets = bets_on_extents(arguments.signature, arguments.scalars) if is_first else [{}]
            plan = however_deep(partial(self._plan, arguments, backend, debug, bets))
            variant = Variant(plan, arguments.referents, {})
            self._forget_unreachable()
            self._variants.setdefault(key, []).append(variant)
            return variant

    def _lookup(self, key: Hashable, scalars: Sequence[int | float]) -> Variant | None:
        for variant in self._variants.get(key, ()):
            pinned = variant.plan.outline.pinned
            if not pinned or all(scalars[slot] == value for slot, value in pinned.items()):
                return variant
        return None

    def _plan(
        self, arguments: Arguments, backend: Backend, debug: bool, bets: list[dict[int, int]]
    ) -> Plan:
        def make() -> Plan:
            planner = import_late("tack.runtime.planner")
            inputs = self._kernel, self._result_type, arguments, self._record, backend
            plan: Plan = planner.make_plan(
                *inputs, debug=debug, fast_math=self._fast_math, extents=bets[0]
            )
            return plan

        try:
            fingerprint = Fingerprint(self._kernel, arguments.signature, self._record)
        except Exception:
            # It looks at more than the kernel uses, and users' properties can raise anything.
            return make()
        target = backend.cache_target()
        if target is None or not store.is_enabled():
            plan = make()
        else:
            choices = [
                repr((backend.name, target, self._result_type, debug, self._fast_math, extents))
                for extents in bets
            ]
            # A rank with a tiny share takes what the bundle has, which gives the same bits.
            options = next((x for x in choices if is_bundled(fingerprint, x)), choices[0])
            plan = cached_plan(fingerprint, options, arguments.scalars, make)
        fingerprint.commit()
        return plan

    def _forget_unreachable(self) -> None:
        self._variants = {
            key: variants
            for key, variants in self._variants.items()
            if all(referent() is not None for referent in variants[0].referents)
        }

    def prepare(
        self, arguments: Arguments, backend: Backend
    ) -> tuple[Plan, Executable, bool, list[Size]]:
        """Make every check. They all come before the first launch, so a refusal changes nothing."""
        variant = self.find(arguments, backend)
        plan, outline = variant.plan, variant.plan.outline
        check_alignment(outline, arguments.buffers, backend)
        for slot, buffer in outline.written.items():
            if not arguments.writable[slot]:
                problem = f"kernel '{outline.name}' writes to '{buffer.name}', which is read-only"
                raise ValueError(f"{problem}: pass a writable array, or a copy")
        sizes = plan.sizes(arguments.scalars)
        for step, size in zip(outline.steps, sizes, strict=True):
            if size.iterations > backend.max_iterations:
                problem = (
                    f"{size.iterations:,} iterations are too many: "
                    f"one {backend.label} launch takes at most {backend.max_iterations:,}"
                )
                raise ValueError(render(step.span, problem, "move some into an inner loop"))
        is_disjoint = are_disjoint(outline, arguments.buffers)
        executable = variant.executables.get(is_disjoint)
        return plan, executable or self._compile(variant, backend, is_disjoint), is_disjoint, sizes

    def run(self, arguments: Arguments, backend: Backend) -> int | float | None:
        plan, executable, _, sizes = self.prepare(arguments, backend)
        outline, buffers = plan.outline, arguments.buffers
        try:
            scratch = (
                backend.allocate_array(u8, (outline.scratch_bytes,)) if outline.offsets else None
            )
            executable.run(
                backend, Call(buffers, arguments.scalars, sizes, scratch, outline.offsets)
            )
            return _outcome(outline, scratch) if scratch and outline.output_bytes else None
        except RuntimeError as error:
            raise failure(outline.name, backend, error) from error

    def _compile(self, variant: Variant, backend: Backend, is_disjoint: bool) -> Executable:
        with compiling():
            if is_disjoint not in variant.executables:
                try:
                    executable = however_deep(
                        lambda: cached_executable(variant.plan, backend, is_disjoint=is_disjoint)
                    )
                except RuntimeError as error:
                    problem = f"kernel '{self._kernel.name}' did not compile for {backend}"
                    raise RuntimeError(f"{problem}: {error}") from error
                variant.executables[is_disjoint] = executable
                self.compilations += 1
            return variant.executables[is_disjoint]


def failure(kernel: str, backend: Backend, cause: RuntimeError) -> RuntimeError:
    return RuntimeError(f"kernel '{kernel}' failed on {backend}: {cause}")


def are_disjoint(outline: Outline, buffers: Sequence[DeviceBuffer]) -> bool:
    """Whether no written array shares memory with another that the kernel uses."""
    read_end = written_end = 0
    for start, slot in sorted([(buffers[slot].address, slot) for slot in outline.used]):
        if nbytes := buffers[slot].nbytes:
            is_written = slot in outline.written
            if start < written_end or (is_written and start < read_end):
                return False
            if is_written:
                written_end = start + nbytes
            else:
                read_end = max(read_end, start + nbytes)
    return True


def check_alignment(outline: Outline, buffers: Sequence[DeviceBuffer], backend: Backend) -> None:
    for slot in outline.atomic if backend.supports_unaligned_access else outline.used:
        buffer = buffers[slot]
        if buffer.address % buffer.dtype.itemsize and buffer.size:
            raise ValueError(
                f"'{outline.used[slot].name}' is misaligned: kernel '{outline.name}' needs its "
                f"address to be a multiple of {buffer.dtype.itemsize}. Pass a copy"
            )


def _outcome(outline: Outline, scratch: DeviceBuffer) -> int | float | None:
    """Wait for the launches; give their result, or raise what debug mode found."""
    raw = scratch.read_range(0, outline.output_bytes)

    def read(buffer: ir.Buffer) -> list[Any]:
        start = outline.offsets[buffer]
        return list(raw[start : start + buffer.nbytes].view(buffer.element.numpy_dtype).tolist())

    report: Any = outline.report
    if report is not None:
        error = report.error(outline.name, read(report.failures)[0], read(report.first))
        if error is not None:
            raise error
    return None if outline.result is None else read(next(iter(outline.offsets)))[0]
