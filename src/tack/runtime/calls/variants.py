"""The compiled forms of one kernel: finding the one that suits a call, or making it.

A *claim* is something that the code takes for granted, such as that an index is in range. A
*variant* relies on all its claims. Its *fallbacks* serve the calls for which some are false.
"""

import weakref
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from tack.frontend.options import Options
from tack.frontend.source.definition import Definition
from tack.ir.types import ScalarType
from tack.runtime.backend import Backend, Executable
from tack.runtime.calls.short_extents import bets_on_extents
from tack.runtime.calls.unpacking import Arguments
from tack.runtime.devices import is_debugging
from tack.runtime.disk import serialize, store
from tack.runtime.disk.entries import cached_executable, cached_plan, is_bundled
from tack.runtime.disk.fingerprint import Fingerprint
from tack.runtime.disk.settings import is_one_of_many_ranks
from tack.runtime.plan import Plan
from tack.runtime.profiling import timed_compilation
from tack.runtime.reads import Reads
from tack.runtime.system import environment, progress
from tack.runtime.system.locks import LateModule, compiling, however_deep

if TYPE_CHECKING:
    from tack.ir.analysis.claims import Claims
    from tack.runtime.calls import planner, table_planner
else:
    planner = LateModule("tack.runtime.calls.planner")
    table_planner = LateModule("tack.runtime.calls.table_planner")

# Calls that break different assumptions share one form with every check, after this many others.
_MOST_FALLBACKS = 2
# A signature has a *meaning* for each way that the kernel's outside names have been bound. Only so
# many are kept, or a program that rebinds a constant at every step would fill the memory.
_MOST_MEANINGS = 32
# One call of a library needs dozens of kernels, and with little data most of them run for less than
# a thousandth of the time that it takes to tune them. So those start on drafts. A program's own
# kernels never do: they are few, and their authors time them.
_LARGE_LOOP, _LARGE_ARRAY = 2**16, 2**18


@dataclass(eq=False)
class Variant:
    plan: Plan
    executables: dict[bool, Executable] = field(default_factory=dict)  # By `is_disjoint`.
    drafts: dict[bool, Executable] = field(default_factory=dict)  # These serve only small calls.
    fallbacks: "dict[frozenset[int], Variant]" = field(default_factory=dict)  # By false claims.
    with_tables: "Variant | None" = None  # Once `tables` has chosen. It may be this variant.
    # What `verdicts` remembers of the calls that it let pass, and how many searches those took.
    examined: dict[Hashable, tuple[frozenset[int], bool]] = field(default_factory=dict)
    searches: Counter[Hashable] = field(default_factory=Counter)
    rehearsals: dict[tuple[int, ...], Any] = field(default_factory=dict)  # By the watched slots.


class Family(NamedTuple):
    """The variants for one signature."""

    referents: list[weakref.ref[Any]]  # Once one of these dies, no call can match again.
    reads: Reads
    current: list[Variant]  # Those that hold for as long as `reads` does.
    by_meaning: dict[str, list[Variant]]  # By a fingerprint's content, with the latest last.


class Variants:
    """The compiled forms of one kernel."""

    def __init__(
        self, kernel: Definition, result_type: ScalarType | None, options: Options
    ) -> None:
        self.kernel, self._result_type, self._options = kernel, result_type, options
        self._variants: dict[Hashable, Family] = {}
        self._reads: dict[Hashable, tuple[Reads, list[weakref.ref[Any]]]] = {}  # By signature.
        self.compilations = 0  # Loads from the disk cache count too.

    def _current_options(self) -> Options:
        return self._options._replace(check_bounds=True) if is_debugging() else self._options

    def _key(self, arguments: Arguments, backend: Backend) -> Hashable:
        return arguments.signature, backend.code_key, self._current_options()

    def complete(self, arguments: Arguments) -> None:
        """Add the hidden arguments. An object among them may have methods that read yet more."""
        while True:
            known, arguments.fingerprint = self._reads.get(arguments.signature), None
            if known is None or not known[0].are_current():
                with compiling():
                    arguments.fingerprint = self._fingerprint(arguments)
                    known = arguments.fingerprint.reads, list(arguments.referents)
                    self._reads = {k: x for k, x in self._reads.items() if _are_alive(x[1])}
                    self._reads[arguments.signature] = known
            arguments.reads = known[0]
            if not arguments.add_hidden(arguments.reads):
                return

    def find(self, arguments: Arguments, backend: Backend) -> Variant:
        """The variant that relies on all its assumptions."""
        key = self._key(arguments, backend)
        signature, scalars = arguments.signature, arguments.scalars
        family = self._variants.get(key)
        if family is not None and family.reads is arguments.reads:
            if variant := _matching(family.current, scalars):
                return variant
        with compiling(), timed_compilation(self.kernel):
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
            self._variants[key] = Family(arguments.referents, arguments.reads, current, by_meaning)
            return variant

    def _fingerprint(self, arguments: Arguments) -> Fingerprint:
        take = partial(Fingerprint, self.kernel, arguments.signature)
        return arguments.fingerprint or however_deep(take)

    def _make_plan(
        self,
        arguments: Arguments,
        backend: Backend,
        extents: dict[int, int],
        false_claims: frozenset[int] = frozenset(),
        general: Plan | None = None,
    ) -> Plan:
        inputs = self.kernel, self._result_type, arguments, backend
        with progress.shown(self.kernel.name):
            return planner.make_plan(
                *inputs,
                options=self._current_options(),
                extents=extents,
                false_claims=false_claims,
                general=general,
            )

    def _plan(
        self,
        fingerprint: Fingerprint,
        arguments: Arguments,
        backend: Backend,
        bets: list[dict[int, int]],
        false_claims: frozenset[int],
        general: Plan | None = None,
    ) -> Plan:
        make = partial(self._make_plan, arguments, backend, bets[0], false_claims, general)
        target = backend.cache_target()
        if target is None or not store.is_enabled():
            return make()
        fixed = backend.name, target, self._result_type, self._current_options()
        choices = [repr((*fixed, sorted(false_claims), extents)) for extents in bets]
        # An MPI rank with a tiny share may have other short extents than the cache's bundle was
        # built with. It takes the code that the bundle has, which gives the same bits.
        options = next((x for x in choices if is_bundled(fingerprint, x)), choices[0])
        return cached_plan(fingerprint, options, arguments.scalars, make)

    def _forget_unreachable(self) -> None:
        self._variants = {
            key: family for key, family in self._variants.items() if _are_alive(family.referents)
        }

    def claims(self, plan: Plan, arguments: Arguments, backend: Backend) -> "Claims":
        """A plan from the disk cache has none, so the kernel is then analyzed again."""
        if plan.claims is None:
            with compiling(), timed_compilation(self.kernel):
                make = partial(self._make_plan, arguments, backend, plan.outline.bets)
                plan.claims = however_deep(make).claims
        assert plan.claims is not None
        return plan.claims

    def without_claims(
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
            with compiling(), timed_compilation(self.kernel):
                inputs = arguments, backend, [variant.plan.outline.bets], false_claims, variant.plan
                plan = however_deep(partial(self._plan, self._fingerprint(arguments), *inputs))
                variant.fallbacks.setdefault(false_claims, Variant(plan))
        return variant.fallbacks[false_claims]

    def plan_with_tables(
        self,
        variant: Variant,
        arguments: Arguments,
        backend: Backend,
        contents: Mapping[int, Sequence[int | float]],
        scalars: Mapping[int, int],
    ) -> Plan:
        """The variant's plan, with the contents of some buffers and some scalars compiled in."""
        kernel = self.kernel, self._result_type, self._current_options()
        inputs = variant.plan, *kernel, arguments, backend, contents, scalars
        make = partial(table_planner.make_plan, *inputs)
        with compiling(), timed_compilation(self.kernel):
            if variant.plan.digest is not None and store.is_enabled():
                fixed = backend.cache_target(), self._current_options(), variant.plan.digest
                key = repr((*fixed, contents, scalars))
                fingerprint = self._fingerprint(arguments)
                make = partial(cached_plan, fingerprint, key, arguments.scalars, make)
            return however_deep(make)

    def compile(
        self, variant: Variant, arguments: Arguments, backend: Backend, is_disjoint: bool
    ) -> Executable:
        """For a call that finds nothing in `variant.executables`."""
        is_small = self.kernel.is_library and _is_small(variant.plan, arguments)
        if draft := variant.drafts.get(is_disjoint):
            if not backend.is_draft(draft):
                return variant.executables.setdefault(is_disjoint, draft)
            if is_small:
                return draft
        with compiling(), timed_compilation(self.kernel):
            found = variant.executables.get(is_disjoint)
            if found := found or (variant.drafts.get(is_disjoint) if is_small else None):
                return found  # Another thread has made it.
            may_be_draft = is_small and _are_drafts_wanted()
            options = {"is_disjoint": is_disjoint, "may_be_draft": may_be_draft}
            try:
                found = however_deep(partial(cached_executable, variant.plan, backend, **options))
            except RuntimeError as error:
                problem = f"kernel '{self.kernel.name}' did not compile for {backend}"
                raise RuntimeError(f"{problem}: {error}") from error
            is_draft = may_be_draft and backend.is_draft(found)
            (variant.drafts if is_draft else variant.executables)[is_disjoint] = found
            self.compilations += 1
            if self.kernel.is_library and (encoded := variant.plan.encoded):
                variant.plan.forget_ir(partial(serialize.decode, *encoded))
            return found


def _are_alive(referents: list[weakref.ref[Any]]) -> bool:
    return all(referent() is not None for referent in referents)


def _are_drafts_wanted() -> bool:
    """MPI's ranks would each tune the same code, on cores that are all busy."""
    return not (is_one_of_many_ranks() or environment.flag("TACK_NO_DRAFTS"))


def _is_small(plan: Plan, arguments: Arguments) -> bool:
    iterations = [size.iterations for size in plan.sizes(arguments.scalars)]
    scalars = [buffer.size for buffer in arguments.buffers]
    return max(iterations, default=0) < _LARGE_LOOP and max(scalars, default=0) < _LARGE_ARRAY


def _matching(variants: list[Variant], scalars: Sequence[int | float]) -> Variant | None:
    for variant in variants:
        pinned = variant.plan.outline.pinned
        if not pinned or all(scalars[slot] == value for slot, value in pinned.items()):
            return variant
    return None
