"""Running the checks, and saying how each went."""

from collections import Counter

import numpy as np

from tack.backends.interpreter import InterpreterBackend
from tack.conformance.comparisons import Check, checks_for
from tack.runtime.buffers import HostArray
from tack.runtime.devices import Device, backend_of


def check_device(device: Device) -> bool:
    """Print a line for each check. Whether all that the device declares it can do agree."""
    reference, tally = Device(InterpreterBackend()), Counter[str]()
    for check in checks_for(backend_of(device)):
        # The name comes first, so that it is there if the driver takes the process down.
        print(f"  {check.name:<40}", end="", flush=True)
        verdict, detail = _verdict(check, device, reference)
        print(f"{verdict}: {detail}" if detail else verdict)
        tally[verdict] += 1
    print(f"{device}: {tally['ok']} passed, {tally['FAILED']} failed, {tally['skipped']} skipped")
    return not tally["FAILED"]


def _verdict(check: Check, device: Device, reference: Device) -> tuple[str, str]:
    if check.lacking:
        return "skipped", check.lacking
    with reference:
        expected = check.compute()
    try:
        with device:
            actual = check.compute()
    except Exception as error:  # Whatever the driver does, the other checks still tell something.
        return "FAILED", f"{type(error).__name__}: {error}"
    if difference := _difference(actual, expected, check.tolerance):
        return "FAILED", difference
    return "ok", f"within {check.tolerance:.2g}" if check.tolerance else ""


def _difference(actual: HostArray, expected: HostArray, tolerance: float) -> str:
    if actual.shape != expected.shape:
        return f"{actual.size} values, where the interpreter has {expected.size}"
    if tolerance:
        agrees = np.isclose(actual, expected, rtol=tolerance, atol=0, equal_nan=True)
    else:
        agrees = (actual == expected) & (np.signbit(actual) == np.signbit(expected))
        agrees |= np.isnan(actual) & np.isnan(expected)
    if agrees.all():
        return ""
    first = tuple(np.argwhere(~agrees)[0].tolist())
    return (
        f"{np.count_nonzero(~agrees)} of {agrees.size} values differ; at {list(first)} it has "
        f"{actual[first].item()!r}, and the interpreter {expected[first].item()!r}"
    )
