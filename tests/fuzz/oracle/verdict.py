"""Whether what a call did is among the things that the oracle allows it to do."""

import re
from typing import NamedTuple

import numpy as np

from fuzz.case import arrays_of
from fuzz.oracle.machine import predict_call

_PLACE = re.compile(r"\.py:(\d+): ")
_INDEX = re.compile(r"index (-?\d+) is outside \[-?\d+, (\d+)\)")


class Observation(NamedTuple):
    arrays: dict
    result: int | float | None
    error: Exception | None  # About an index, a value that was never set, or a race.
    are_fences_intact: bool


def is_about_a_race(error):
    return isinstance(error, RuntimeError) and "a race on" in str(error)


def is_about_a_check(error):
    is_without_result = isinstance(error, TypeError) and "ended without returning" in str(error)
    return is_without_result or isinstance(error, (IndexError, UnboundLocalError, AssertionError))


def is_a_refusal(error):
    """Whether it promises that nothing has changed."""
    return "counting from 0" in str(error) or "refused before it changed anything" in str(error)


def objection(source, call, seen, expected, *, finds_every_race):
    """The kind of failure and its detail, or None."""
    ledger, error = expected.ledger, seen.error
    if not seen.are_fences_intact:
        return "overrun", "the bytes beside an array were overwritten"
    if error is None:
        if ledger.faults and not ledger.is_erratic:
            return "missed check", f"no error for {_described(ledger.faults)}"
        if finds_every_race and ledger.has_race and not _may_be_dead(source, call, expected):
            return "missed race", "no error"
        difference = None if ledger.is_erratic else _difference(seen, expected)
        return difference and ("mismatch", difference)

    if is_about_a_race(error):
        could_race = ledger.races_on_other_data or (finds_every_race and ledger.is_erratic)
        if not (ledger.has_race or could_race):
            return "false race", str(error)
    else:
        if not ledger.faults and (is_a_refusal(error) or not ledger.is_erratic):
            return "false error", str(error)
        if not (ledger.is_erratic or any(_tells_of(error, each) for each in ledger.faults)):
            return "wrong error", f"the oracle has {_described(ledger.faults)}, but: {error}"
    for name, data in arrays_of(call).items() if is_a_refusal(error) else ():
        if seen.arrays[name].tobytes() != data.values.tobytes():
            return "late refusal", f"{name} was changed before: {error}"
    return None


def _may_be_dead(source, call, expected):
    """Whether every race could be that of a load which nothing uses, so that no code makes it."""
    if expected.ledger.has_race_of_writes:
        return False
    other = predict_call(source, call, is_backwards=True)
    pairs = zip(other.arrays.values(), expected.arrays.values(), strict=True)
    return other.result == expected.result and all(a.tobytes() == b.tobytes() for a, b in pairs)


def objection_to_notes(notes, ledger):
    """The same, for what `tack.inspect` says of which updates are atomic and what is checked."""

    def lines_that(say):
        return {int(line) for line in re.findall(rf"line (\d+): .* {say}", notes)}

    if not ledger.faults and (plain := ledger.collisions - lines_that("is atomic")):
        return "unprotected update", f"line {min(plain)} collides, and is not atomic"
    # One check serves all the accesses with the same index and extent, whatever their lines.
    checked = lines_that("is checked on the device")
    covered = {fault[2:] for fault in ledger.faults if fault.line in checked}
    bare = [fault for fault in ledger.faults if fault[2:] not in covered]
    if bare and all(fault.exception is IndexError for fault in ledger.faults):
        return "dropped check", f"nothing checks for {_described(bare)}"
    return None


def _tells_of(error, fault):
    numbers = _INDEX.search(str(error))
    found = int(_PLACE.search(str(error))[1]), *map(int, numbers.groups() if numbers else ())
    return isinstance(error, fault.exception) and found == fault[1 : 1 + len(found)]


def _described(faults):
    first = sorted(faults, key=lambda fault: (fault.line, fault.index or 0))[:4]
    return "; ".join(
        f"{exception.__name__} on line {line}" + f" ({index} of {extent})" * (extent is not None)
        for exception, line, index, extent in first
    )


def _difference(seen, expected):
    pairs = {name: (seen.arrays[name], values) for name, values in expected.arrays.items()}
    if expected.result is not None:
        pairs["result"] = np.array([seen.result]), np.array([expected.result])
    for name, (actual, wanted) in pairs.items():
        if wanted.dtype.kind == "c":
            actual, wanted = (np.stack([each.real, each.imag], -1) for each in (actual, wanted))
        differs = actual != wanted
        if wanted.dtype.kind == "f":
            differs |= np.signbit(actual) != np.signbit(wanted)
            differs &= ~(np.isnan(actual) & np.isnan(wanted))
        differs.flat[[k for owner, k in expected.ledger.unsettled if owner == name]] = False
        if differs.any():
            index = tuple(np.argwhere(differs)[0].tolist())
            return f"{name}{list(index)} is {actual[index].item()}, not {wanted[index].item()}"
    return None
