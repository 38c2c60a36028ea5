"""The Python call path: from a kernel and its arguments to compiled code, and on to the device."""

import weakref
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tack.frontend.options import Options
from tack.frontend.source.definition import Definition
from tack.ir.assumptions import Assumptions
from tack.ir.diagnostics import RaceError, render
from tack.ir.faults import FaultRecord
from tack.ir.types import ScalarType, u8, u32
from tack.runtime.arguments import Arguments
from tack.runtime.backend import Backend, Executable
from tack.runtime.disk import store
from tack.runtime.disk.fingerprint import Fingerprint
from tack.runtime.disk.plans import cached_executable, cached_plan, is_bundled
from tack.runtime.dispatch import is_debugging
from tack.runtime.faults import raise_if_reported
from tack.runtime.locks import compiling, however_deep, import_late
from tack.runtime.placement import are_disjoint, check_alignment, overlaps
from tack.runtime.plan import Call, Plan, Size
from tack.runtime.reads import Reads
from tack.runtime.shapes import bets_on_extents

# Calls that break different assumptions share one form with every check, after this many others.
_MOST_FALLBACKS = 2
_REMEMBERED_CALLS = 64
# A red-black sweep, or a kernel that works in place, looks suspect in every call, and is harmless.
# Once such calls have passed with this many sets of integers, no more are searched, or each new
# size or step's number would slow its call.
_MOST_SEARCHES = 32
# For one signature. A program that rebinds a constant at every step must not fill the memory.
_MOST_MEANINGS = 32


@dataclass(eq=False)
class Variant:
    plan: Plan
    executables: dict[bool, Executable] = field(default_factory=dict)  # By `is_disjoint`.
    fallbacks: "dict[frozenset[int], Variant]" = field(default_factory=dict)  # By false claims.
    examined: "dict[Hashable, Verdict]" = field(default_factory=dict)
    searches: Counter[Hashable] = field(default_factory=Counter)  # That found nothing.
    rehearsals: dict[tuple[int, ...], Any] = field(default_factory=dict)  # By the watched slots.


class Family(NamedTuple):
    """The variants for one signature."""

    referents: list[weakref.ref[Any]]  # Once one of these dies, no call can match again.
    reads: Reads
    current: list[Variant]  # Those that hold for as long as `reads` does.
    by_meaning: dict[str, list[Variant]]  # By a fingerprint's content, with the latest last.


class Verdict(NamedTuple):
    """Of a call that was examined, and not refused."""

    false_claims: frozenset[int]  # Those that its code must not rely on.
    is_for_any_scalars: bool  # Otherwise a call with other integers has to be examined too.


class Prepared(NamedTuple):
    plan: Plan
    executable: Executable
    sizes: list[Size]
    assumptions: Assumptions  # Those by which the plan was chosen.
    is_disjoint: bool
    is_for_any_scalars: bool


class Variants:
    """The compiled forms of one kernel."""

    def __init__(
        self, kernel: Definition, result_type: ScalarType | None, options: Options
    ) -> None:
        self._kernel, self._result_type, self._options = kernel, result_type, options
        self._variants: dict[Hashable, Family] = {}
        self.compilations = 0  # Loads from the disk cache count too.

    def _current_options(self) -> Options:
        return self._options._replace(check_bounds=True) if is_debugging() else self._options

    def _key(self, arguments: Arguments, backend: Backend) -> Hashable:
        return arguments.signature, backend.code_key, self._current_options()

    def find(self, arguments: Arguments, backend: Backend) -> Variant:
        """The variant that relies on all its assumptions."""
        key = self._key(arguments, backend)
        signature, scalars = arguments.signature, arguments.scalars
        family = self._variants.get(key)
        if family is not None and family.reads.are_current():
            if variant := _matching(family.current, scalars):
                return variant
        with compiling():
            fingerprint = self._fingerprint(arguments)
            by_meaning = self._variants[key].by_meaning if key in self._variants else {}
            current = by_meaning.get(fingerprint.content, [])
            # Another thread may have compiled it, or the names are bound as they once were.
            variant = _matching(current, scalars)
            if variant is None:
                # The first call's short extents are compiled in, in the hope that later calls have
                # the same. If one has others, the next code is for any extents.
                bets = [{}] if current else bets_on_extents(signature, scalars)
                plan = partial(self._plan, fingerprint, arguments, backend, bets, frozenset())
                variant = Variant(however_deep(plan))
                current.append(variant)
                self._forget_unreachable()
            by_meaning.pop(fingerprint.content, None)
            by_meaning[fingerprint.content] = current
            if len(by_meaning) > _MOST_MEANINGS:
                del by_meaning[next(iter(by_meaning))]
            self._variants[key] = Family(
                arguments.referents, fingerprint.reads, current, by_meaning
            )
            return variant

    def reads(self, arguments: Arguments, backend: Backend) -> Reads:
        """What the last `find` for these arguments relied on, under the compiler's lock."""
        return self._variants[self._key(arguments, backend)].reads

    def _fingerprint(self, arguments: Arguments) -> Fingerprint:
        return however_deep(partial(Fingerprint, self._kernel, arguments.signature))

    def _make_plan(
        self,
        arguments: Arguments,
        backend: Backend,
        extents: dict[int, int],
        false_claims: frozenset[int] = frozenset(),
    ) -> Plan:
        planner = import_late("tack.runtime.planner")
        inputs = self._kernel, self._result_type, arguments, backend
        plan: Plan = planner.make_plan(
            *inputs, options=self._current_options(), extents=extents, false_claims=false_claims
        )
        return plan

    def _plan(
        self,
        fingerprint: Fingerprint,
        arguments: Arguments,
        backend: Backend,
        bets: list[dict[int, int]],
        false_claims: frozenset[int],
    ) -> Plan:
        make = partial(self._make_plan, arguments, backend, bets[0], false_claims)
        target = backend.cache_target()
        if target is None or not store.is_enabled():
            plan = make()
        else:
            fixed = backend.name, target, self._result_type, self._current_options()
            choices = [repr((*fixed, sorted(false_claims), extents)) for extents in bets]
            # A rank with a tiny share takes what the bundle has, which gives the same bits.
            options = next((x for x in choices if is_bundled(fingerprint, x)), choices[0])
            plan = cached_plan(fingerprint, options, arguments.scalars, make)
        return plan

    def _forget_unreachable(self) -> None:
        self._variants = {
            key: family
            for key, family in self._variants.items()
            if all(referent() is not None for referent in family.referents)
        }

    def prepare(self, arguments: Arguments, backend: Backend) -> Prepared:
        """Make every check. They all come before the first launch, so a refusal changes nothing."""
        variant = self.find(arguments, backend)
        outline = variant.plan.outline
        check_alignment(outline, arguments.buffers, backend)
        for slot, buffer in outline.written.items():
            if not arguments.writable[slot]:
                problem = f"kernel '{outline.name}' writes to '{buffer.name}', which is read-only"
                raise ValueError(f"{problem}: pass a writable array, or a copy")
        is_disjoint = are_disjoint(outline, arguments.buffers)
        false_claims, is_for_any_scalars = outline.assumptions.false_claims(arguments.scalars), True
        if false_claims or not is_disjoint:
            verdict = self._examine(variant, arguments, backend, false_claims, is_disjoint)
            false_claims, is_for_any_scalars = verdict
            variant = self._without_claims(variant, arguments, backend, false_claims)
        # Only now, as the first plan may count in 32 bits what this call does not fit in them.
        sizes = variant.plan.sizes(arguments.scalars)
        for step, size in zip(variant.plan.outline.steps, sizes, strict=True):
            if size.iterations > backend.max_iterations:
                problem = (
                    f"{size.iterations:,} iterations are too many: "
                    f"one {backend.label} launch takes at most {backend.max_iterations:,}"
                )
                raise ValueError(render(step.span, problem, "move some into an inner loop"))
        executable = variant.executables.get(is_disjoint)
        executable = executable or self._compile(variant, backend, is_disjoint)
        return Prepared(
            variant.plan, executable, sizes, outline.assumptions, is_disjoint, is_for_any_scalars
        )

    def inspected(self, arguments: Arguments, backend: Backend) -> Plan:
        """What a call would run, even if it would be refused for an index or a race."""
        variant = self.find(arguments, backend)
        outline = variant.plan.outline
        check_alignment(outline, arguments.buffers, backend)
        false_claims = outline.assumptions.false_claims(arguments.scalars)
        if not are_disjoint(outline, arguments.buffers):
            false_claims |= self._false_through_overlap(variant, arguments, backend)
        return self._without_claims(variant, arguments, backend, false_claims).plan

    def _examine(
        self,
        variant: Variant,
        arguments: Arguments,
        backend: Backend,
        false_claims: frozenset[int],
        is_disjoint: bool,
    ) -> Verdict:
        plan, buffers = variant.plan, arguments.buffers
        if is_disjoint and false_claims.isdisjoint(plan.outline.assumptions.sure):
            return Verdict(false_claims, is_for_any_scalars=True)
        gaps = () if is_disjoint else tuple(overlaps(plan.outline, buffers).values())
        situation = false_claims, *(gap and "shifted" for gap in gaps)
        # A search takes milliseconds, and the library's own kernels get new sizes in every call.
        if self._kernel.is_library or variant.searches[situation] >= _MOST_SEARCHES:
            if not is_disjoint:
                false_claims |= self._false_through_overlap(variant, arguments, backend)
            return Verdict(false_claims, is_for_any_scalars=True)
        key = false_claims, gaps, *(x for x in arguments.scalars if isinstance(x, int))
        if (verdict := variant.examined.get(key)) is not None:
            return verdict
        self._restore_claims(plan, arguments, backend)
        examine = import_late("tack.runtime.examiner").examine
        inputs = plan.outline.name, plan.claims, arguments.scalars, buffers, false_claims
        verdict = Verdict(*however_deep(partial(examine, *inputs, is_disjoint=is_disjoint)))
        if len(variant.examined) >= _REMEMBERED_CALLS:
            variant.examined.clear()
        variant.examined[key] = verdict
        variant.searches[situation] += 1
        return verdict

    def _false_through_overlap(
        self, variant: Variant, arguments: Arguments, backend: Backend
    ) -> frozenset[int]:
        self._restore_claims(variant.plan, arguments, backend)
        find = import_late("tack.runtime.examiner").false_through_overlap
        found: frozenset[int] = find(variant.plan.claims, arguments.scalars, arguments.buffers)
        return found

    def _restore_claims(self, plan: Plan, arguments: Arguments, backend: Backend) -> None:
        if plan.claims is None:
            with compiling():
                make = partial(self._make_plan, arguments, backend, plan.outline.bets)
                plan.claims = however_deep(make).claims

    def _rehearse(self, arguments: Arguments, backend: Backend) -> None:
        """Debug mode's search for races."""
        variant = self.find(arguments, backend)
        outline, buffers = variant.plan.outline, arguments.buffers
        shared = [b for (_, b), gap in overlaps(outline, buffers).items() if gap is not None]
        watched = tuple(sorted({*outline.written, *shared}))
        if watched not in variant.rehearsals:
            self._restore_claims(variant.plan, arguments, backend)
            with compiling():
                make = import_late("tack.runtime.rehearsal").Rehearsal
                slots = len(buffers), len(arguments.scalars)
                rehearsal = however_deep(partial(make, variant.plan, backend, watched, slots))
                variant.rehearsals[watched] = rehearsal
        variant.rehearsals[watched].refuse_races(backend, buffers, arguments.scalars)

    def _without_claims(
        self, variant: Variant, arguments: Arguments, backend: Backend, false_claims: frozenset[int]
    ) -> Variant:
        """The form of a variant that has checks or atomics in the place of these claims."""
        assumptions = variant.plan.outline.assumptions
        false_claims = false_claims.difference(assumptions.races)
        if not false_claims:
            return variant
        if false_claims not in variant.fallbacks and len(variant.fallbacks) >= _MOST_FALLBACKS:
            false_claims = false_claims.union(assumptions.checks)
        if false_claims not in variant.fallbacks:
            with compiling():
                inputs = arguments, backend, [variant.plan.outline.bets], false_claims
                plan = however_deep(partial(self._plan, self._fingerprint(arguments), *inputs))
                variant.fallbacks.setdefault(false_claims, Variant(plan))
        return variant.fallbacks[false_claims]

    def run(self, arguments: Arguments, backend: Backend) -> int | float | None:
        plan, executable, sizes = self.prepare(arguments, backend)[:3]
        outline, buffers, scalars = plan.outline, arguments.buffers, arguments.scalars
        if is_debugging() and not (backend.target.is_gpu or self._kernel.is_library):
            self._rehearse(arguments, backend)
        for slot in outline.written:
            if on_write := buffers[slot].on_write:
                on_write()
        own_record = None
        try:
            if outline.sites:
                if (record := backend.fault_record()) is None:
                    record = own_record = backend.allocate_array(u32, (FaultRecord.SIZE,))
                    record.write(np.zeros(FaultRecord.SIZE, np.uint32))
                buffers, scalars = [*buffers, record], [*scalars, plan.number]
            scratch = (
                backend.allocate_array(u8, (outline.scratch_bytes,)) if outline.offsets else None
            )
            executable.run(backend, Call(buffers, scalars, sizes, scratch, outline.offsets))
            if own_record is not None:
                raise_if_reported(own_record.read_range(0, FaultRecord.SIZE).tobytes(), plan.number)
            elif outline.sites and is_debugging():
                backend.synchronize()
            if scratch is None or (type := outline.result) is None:
                return None
            result: int | float = scratch.read_range(0, type.itemsize).view(type.numpy_dtype).item()
            return result
        except RuntimeError as error:
            # The CPU has no driver, so there it is a signal handler's own.
            if isinstance(error, RaceError) or not backend.target.is_gpu:
                raise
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


def _matching(variants: list[Variant], scalars: Sequence[int | float]) -> Variant | None:
    for variant in variants:
        pinned = variant.plan.outline.pinned
        if not pinned or all(scalars[slot] == value for slot, value in pinned.items()):
            return variant
    return None


def failure(kernel: str, backend: Backend, cause: RuntimeError) -> RuntimeError:
    return RuntimeError(f"kernel '{kernel}' failed on {backend}: {cause}")
