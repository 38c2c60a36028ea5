"""Deciding whether a suspect call needs the `examiner`, and remembering what it found.

A call is suspect if it breaks one of its code's assumptions, or if its arrays overlap.
"""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from tack.runtime.backend import Backend
from tack.runtime.calls.overlaps import broken_by_overlap, overlaps
from tack.runtime.calls.unpacking import Arguments
from tack.runtime.calls.variants import Variant, Variants
from tack.runtime.system.locks import LateModule, however_deep

if TYPE_CHECKING:
    from tack.runtime.calls import examiner
else:
    examiner = LateModule("tack.runtime.calls.examiner")

_REMEMBERED_CALLS = 64
# A red-black sweep, or a kernel that works in place, looks suspect in every call, and is harmless.
# Once such calls have passed with this many sets of integers, no more are searched, or each new
# size or step's number would slow its call.
_MOST_SEARCHES = 32


class Verdict(NamedTuple):
    """Of a call that was examined, and not refused."""

    false_claims: frozenset[int]  # Those that its code must not rely on.
    is_for_any_scalars: bool  # Otherwise a call with other integers has to be examined too.


def verdict_on(
    variants: Variants,
    variant: Variant,
    arguments: Arguments,
    backend: Backend,
    false_claims: frozenset[int],
    is_disjoint: bool,
) -> Verdict:
    """Raises if the call is certain to fail a check, or to race."""
    outline, buffers = variant.plan.outline, arguments.buffers
    if is_disjoint and false_claims.isdisjoint(outline.assumptions.sure):
        return Verdict(false_claims, is_for_any_scalars=True)
    gaps = () if is_disjoint else tuple(overlaps(outline, buffers).values())
    situation = false_claims, *(gap and "shifted" for gap in gaps)
    all_false = false_claims if is_disjoint else false_claims | broken_by_overlap(outline, buffers)
    # A search takes milliseconds, and the library's own kernels get new sizes in every call.
    if variants.kernel.is_library or variant.searches[situation] >= _MOST_SEARCHES:
        return Verdict(all_false, is_for_any_scalars=True)
    key = false_claims, gaps, *(x for x in arguments.scalars if isinstance(x, int))
    if (found := variant.examined.get(key)) is None:
        examine = _examiner_of(variants, variant, arguments, backend).examine
        found = all_false, however_deep(partial(examine, false_claims, is_disjoint))
        if len(variant.examined) >= _REMEMBERED_CALLS:
            variant.examined.clear()
        variant.examined[key] = found
        variant.searches[situation] += 1
    return Verdict(*found)


def _examiner_of(
    variants: Variants, variant: Variant, arguments: Arguments, backend: Backend
) -> "examiner.Examiner":
    claims = variants.claims(variant.plan, arguments, backend)
    return examiner.Examiner(variants.kernel.name, claims, arguments.scalars, arguments.buffers)
