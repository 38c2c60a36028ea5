"""Choosing whether a call runs code that has its short arrays compiled in.

Only speed rests on this choice. That code checks the arrays itself: see `ir/passes/tables.py`. So
their contents are read once, at the first call, and never again.
"""

import math

import numpy as np

from tack.ir import nodes as ir
from tack.runtime.backend import Backend
from tack.runtime.buffers import DeviceBuffer
from tack.runtime.calls.unpacking import Arguments
from tack.runtime.calls.variants import Variant, Variants

_MOST_ENTRIES = 512
_MOST_ROUNDS = 32


def with_tables(
    variants: Variants, variant: Variant, arguments: Arguments, backend: Backend
) -> Variant:
    """The form of `variant` to run, for a call whose arrays do not overlap."""
    if variant.plan.outline.tables is None:
        return variant
    if variant.with_tables is None:
        variant.with_tables = _specialized(variants, variant, arguments, backend)
    special = variant.with_tables
    if special is not variant and special.plan.outline.assumptions.false_claims(arguments.scalars):
        return variant
    return special


def _specialized(
    variants: Variants, variant: Variant, arguments: Arguments, backend: Backend
) -> Variant:
    outline, scalars = variant.plan.outline, arguments.scalars
    tables = outline.tables
    assert tables is not None
    if backend.commands.capturing_stream() is not None:  # Reading an array would spoil the capture.
        return variant
    contents = {
        slot: entries
        for slot in tables.slots
        if (entries := _entries(arguments.buffers[slot], is_steering=slot in tables.steering))
    }
    if not contents:
        return variant
    lengths = [each for slot in contents for each in outline.used[slot].length]
    slots = [each.slot for each in lengths if isinstance(each, ir.Param)]
    slots += [
        s for s in tables.counts if type(scalars[s]) is int and abs(scalars[s]) <= _MOST_ROUNDS
    ]
    known = {slot: int(scalars[slot]) for slot in sorted({*slots, *outline.bets})}
    plan = variants.plan_with_tables(variant, arguments, backend, contents, known)
    return variant if plan.outline.tables else Variant(plan)


def _entries(buffer: DeviceBuffer, *, is_steering: bool) -> list[int | float]:
    """Empty unless the array looks like a table, as one that changes would spoil the others.

    Offsets and repeated numbers let an iteration share work. Numbers that all differ, such as a
    body's position, save only their loads. An array of one number has yet to be filled.
    """
    if buffer.is_window or buffer.dtype.stored is not buffer.dtype:
        return []
    if not 1 < buffer.size <= _MOST_ENTRIES:
        return []
    values = np.empty(buffer.size, buffer.dtype.numpy_dtype)
    buffer.read_into(values)
    entries: list[int | float] = values.tolist()
    repeats = 2 * len(set(map(abs, entries))) <= len(entries)
    has_nan = any(map(math.isnan, entries))  # A constant does not keep a NaN's bits.
    return entries if (is_steering or repeats) and len(set(entries)) > 1 and not has_nan else []
