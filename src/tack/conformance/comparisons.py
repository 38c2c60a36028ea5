"""What the conformance run tries. Each check computes an array on the default device."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import tack
from tack.algorithms import argsort, histogram, inclusive_scan
from tack.conformance import kernels
from tack.ir.types import SCALAR_TYPES, ScalarType, f32, i32, i64
from tack.runtime.backend import Backend
from tack.runtime.buffers import HostArray
from tack.runtime.devices import is_debugging

# OpenCL allows 3 ULP for a division or root that is not correctly rounded, and functions use a few.
_LOOSE_DIVISION = 16 * 2.0**-23


class Check(NamedTuple):
    name: str
    compute: Callable[[], HostArray]
    lacking: str = ""  # Why the device declares that it cannot do this.
    tolerance: float = 0.0  # Relative. With none, the bits must be the same.


def checks_for(backend: Backend) -> Iterator[Check]:
    yield Check("fills, copies and transfers", _transfers)
    for type in SCALAR_TYPES:
        lacking = "" if type in backend.supported_dtypes else f"no {type.name}"
        if type.is_float:
            yield from _float_checks(backend, type, lacking)
        else:
            yield Check(f"{type.name} arithmetic", partial(_integer_arithmetic, type), lacking)
    yield Check("control flow, local arrays and tables", _control_flow)
    yield Check("updates in a loop", partial(_updates_in_a_loop, overlapping=False))
    yield Check("overlapping arguments", partial(_updates_in_a_loop, overlapping=True))
    for type in SCALAR_TYPES:
        if type.bits >= 32:
            lacking = "" if type in backend.supported_atomic_dtypes else "not on this device"
            yield Check(f"{type.name} atomics", partial(_atomics, type), lacking)
    yield Check("reductions", _reductions)
    yield Check("workgroups", _workgroups)
    yield Check("scan, sort and histogram", _algorithms)
    # Texture units keep 8 fractional bits of each weight, and these texels are from 1 to 2.
    yield Check("textures", _textures, tolerance=3 / 256 * backend.texture_in_hardware((4, 3, 2)))
    yield Check("index checks", partial(_bad_gather, debugging=False))
    yield Check("debug mode", partial(_bad_gather, debugging=True))


def _float_checks(backend: Backend, type: ScalarType, lacking: str) -> Iterator[Check]:
    tolerance = _LOOSE_DIVISION if type is f32 and not backend.rounds_f32_division else 0.0
    specials = [0.0, -0.0, 0.1, -0.1, 1.0, -2.5, 3.0, 1e9 / 7, -1e18, math.inf, -math.inf, math.nan]
    tiny = float(np.finfo(type.numpy_dtype).smallest_normal)
    ordinary = [0.3, 0.9, 1.0, 1.7, 2.0, 6.1, 11.5]
    flushes = lacking or ("flushed to zero" if type in backend.flushed_dtypes else "")
    for name, kernel, width, values, absent, slack in [
        ("arithmetic", kernels.float_arithmetic, 9, specials, lacking, 0.0),
        ("denormals", kernels.float_arithmetic, 9, [tiny / 3, -tiny, 0.75], flushes, 0.0),
        ("division and roots", kernels.division, 2, specials, lacking, tolerance),
        ("elementary functions", kernels.elementary, 5, ordinary, lacking, tolerance),
    ]:
        compute = partial(_on_pairs, kernel, values, type, tack.vec(width, type))
        yield Check(f"{type.name} {name}", compute, absent, slack)


def _on_pairs(kernel: Any, values: Any, type: ScalarType, result: Any) -> HostArray:
    a, b = np.array(list(itertools.product(values, repeat=2)), type.numpy_dtype).T
    out = tack.empty(len(a), result)
    kernel(tack.array(a), tack.array(b), out)
    return out.numpy()


def _integer_arithmetic(type: ScalarType) -> HostArray:
    edges = [type.lowest, type.lowest + 1, -7, -1, 0, 1, 3, type.bits, type.highest]
    values = [value for value in edges if type.holds(value)]
    return _on_pairs(kernels.integer_arithmetic, values, type, tack.vec(11, i64))


def _scattered(count: int, type: ScalarType) -> tack.Array:
    """Small whole numbers, so that a float sum of them is exact in any order."""
    return tack.array(np.arange(count) * 7919 % 101 - (0 if type.kind == "u" else 40), type)


def _transfers() -> HostArray:
    parts = [tack.full(5, 7, i32), _scattered(1000, i32).copy(), tack.zeros(3, i32)]
    return tack.concat(parts).to_device("cpu").numpy()


def _control_flow() -> HostArray:
    out = tack.empty((7, 9), i64)
    kernels.control_flow(out)
    return out.numpy()


def _updates_in_a_loop(*, overlapping: bool) -> HostArray:
    total = tack.zeros(1, i32)
    count = total if overlapping else tack.zeros(1, i32)
    kernels.updates_in_a_loop(_scattered(50, i32), total, count)
    return np.concatenate([total.numpy(), count.numpy()])


def _atomics(type: ScalarType) -> HostArray:
    totals = tack.full(3, 50, type)
    kernels.tally(_scattered(1500, type), totals)
    return totals.numpy()


def _reductions() -> HostArray:
    out = tack.empty(10, i32)
    kernels.centre(_scattered(20_000, i32), out)  # Enough groups for a second stage.
    return out.numpy()


def _workgroups() -> HostArray:
    out = tack.empty(512, f32)
    kernels.reverse_and_share(tack.array(np.linspace(-1, 2, 512), f32), out)
    return out.numpy()


def _algorithms() -> HostArray:
    keys, sums = _scattered(600, i32), _scattered(5000, i32)  # The scan takes several tiles.
    inclusive_scan(sums, sums, len(sums))
    counts, _ = histogram(keys, 16, (-64.0, 64.0))
    return np.concatenate([each.numpy() for each in (sums, argsort(keys), counts)])


def _textures() -> HostArray:
    texture = tack.texture3d(tack.array(1 + np.arange(24) * 7 % 24 / 24, f32), (4, 3, 2))
    points = list(itertools.product([-0.2, 0.0, 0.3, 0.55, 1.0], repeat=3))
    out = tack.empty(len(points), f32)
    kernels.sample(texture, tack.array(points, tack.vec3(f32)), out)
    return out.numpy()


def _bad_gather(*, debugging: bool) -> HostArray:
    """The text of the report. Its hint is left out, since that depends on when a device raises."""
    out, report, was_debugging = tack.empty(3, i32), "", is_debugging()
    tack.set_debug(debugging)
    try:
        kernels.gather(_scattered(8, i32), tack.array([5, 8, 2], i32), out)
        out.numpy()
    except IndexError as error:
        report = str(error).partition("\nhint: ")[0]
    finally:
        tack.set_debug(was_debugging)
    return np.array(list(report.encode()), np.uint8)
