"""The kernels of the conformance run. Several have a shape that some vendor has miscompiled."""

from typing import Any

import tack

_PRIMES: Any = tack.constant([2, 3, 5, 7, 11, 13, 17, 19])


@tack.kernel
def integer_arithmetic(a: Any, b: Any, out: Any) -> None:
    """`out` is of i64, so a narrow result that wrapped must stay wrapped when it is widened."""
    for i in range(len(a)):
        x, y = a[i], b[i]
        out[i] = [
            x + y, x - y, x * y, x // y, x % y, x << y, x >> y, x ^ ~y, -x, abs(x), min(x, y)
        ]  # fmt: skip


@tack.kernel
def float_arithmetic(a: Any, b: Any, out: Any) -> None:
    for i in range(len(a)):
        x, y = a[i], b[i]
        product = x * y  # Named, so it is rounded before the sum.
        out[i] = [
            x + y, product - x, x * y - x, min(x, y), abs(x), tack.floor(x), tack.ceil(x),
            tack.i32(x), tack.u64(x),
        ]  # fmt: skip


@tack.kernel
def division(a: Any, b: Any, out: Any) -> None:
    for i in range(len(a)):
        out[i] = [a[i] / b[i], tack.sqrt(a[i])]


@tack.kernel
def elementary(a: Any, b: Any, out: Any) -> None:
    for i in range(len(a)):
        x, y = a[i], b[i]
        out[i] = [tack.exp(y), tack.log(x), tack.sin(x), tack.atan2(y, x), x**y]


@tack.func
def _first_factor(n: Any) -> Any:
    for k in range(8):
        if n % _PRIMES[k] == 0:
            return _PRIMES[k]
    return n


@tack.kernel
def control_flow(out: Any) -> None:
    for row, column in tack.ndindex(out.shape[0], out.shape[1]):
        counts = tack.local_array(tack.i32, 4)
        for k in range(4):
            counts[k] = 0
        n, total = row * 100 + column + 1, tack.i64(0)
        while True:
            if n == 1:
                break
            total += tack.i64(n) << 28
            counts[n % 4] += 1
            if n % 2 == 0:
                n //= 2
                continue
            n = 3 * n + 1
        corners = [row, column, _first_factor(column + 2), counts[row % 4]]
        for j in range(row % 4 + 1):
            total += corners[j + 1 if j + 1 < row % 5 else 0]
        out[row, column] = total


@tack.kernel
def updates_in_a_loop(values: Any, total: Any, count: Any) -> None:
    for _ in range(1):
        for k in range(len(values)):
            total[0] += values[k]
            count[0] += 1


@tack.kernel
def tally(values: Any, totals: Any) -> None:
    for i in range(len(values)):
        tack.atomic_add(totals, 0, values[i])
        tack.atomic_min(totals, 1, values[i])
        tack.atomic_max(totals, 2, values[i])


@tack.kernel
def centre(values: Any, out: Any) -> None:
    total, largest = 0, 0
    for i in range(len(values)):
        total += values[i]
        largest = max(largest, values[i])
    for i in range(len(out)):
        out[i] = values[i] * largest - total


@tack.kernel
def reverse_and_share(values: Any, out: Any) -> None:
    for i in range(len(values)):
        tile = tack.shared(tack.f32, 256)
        lane = tack.thread_id()
        tile[lane] = values[i]
        tack.barrier()
        out[i] = tile[255 - lane] - tack.block_sum(values[i])


@tack.kernel
def sample(texture: Any, points: Any, out: Any) -> None:
    for i in range(len(out)):
        u, v, w = points[i]
        out[i] = texture.sample(u, v, w)


@tack.kernel
def gather(values: Any, indices: Any, out: Any) -> None:
    for i in range(len(out)):
        out[i] = values[indices[i]]
