"""Programs as a user of Numba, Taichi or NumPy first writes them, mistakes included.

Each gives the answer that CPython gives for the same text, or the error that it states. After an
error, `mend` changes the text as the hint advises, and the program must then give Python's answer.
"""

import inspect
import math
from dataclasses import dataclass

import numpy as np
from numpy import zeros

import tack
from tack import UnsupportedSyntaxError as Unsupported

PROGRAMS = {}


@dataclass
class Program:
    name: str
    text: str
    arguments: tuple
    error: tuple[type[Exception], str] | None
    mend: dict[str, str]

    def mended(self):
        text = self.text
        for old, new in self.mend.items():
            assert old in text
            text = text.replace(old, new)
        return text


def program(*arguments, uses=(), error=None, mend=None):
    """Adds a function to the table, as a kernel. `uses` lists its device functions."""

    def definition(function):
        source = inspect.getsource(function)
        return source[source.index(f"def {function.__name__}(") :]

    def add(function):
        helpers = "".join(f"@tack.func\n{definition(each)}" for each in uses)
        name, text = function.__name__, f"{helpers}@tack.kernel\n{definition(function)}"
        PROGRAMS[name] = Program(name, text, arguments, error, mend or {})

    return add


def floats(*shape):
    return np.random.default_rng(shape).random(shape)


def integers(limit, shape, dtype=np.int64):
    return np.random.default_rng(limit).integers(0, limit, shape, dtype)


IMAGE = integers(256, (6, 9), np.uint8)
STAMPS = 1_700_000_000 * 10**9 + np.cumsum(integers(2 * 10**9, 20))  # In nanoseconds.

IN_ORDER = {"@tack.kernel": "@tack.kernel(parallel=False)"}
RACE = RuntimeError, "a race on .*parallel=False"
CARRIED = Unsupported, "would carry a value .*parallel=False"


@program(floats(200), zeros(10, int))
def histogram(x, counts):
    for i in range(len(x)):
        counts[int(x[i] * len(counts))] += 1


@program(
    np.linspace(0, 1, 50),
    zeros(10, int),
    error=(IndexError, r"index 10 is outside \[0, 10\)"),
    mend={"int(x[i] * 10)": "min(int(x[i] * 10), 9)"},
)
def histogram_whose_largest_value_is_the_upper_edge(x, counts):
    for i in range(len(x)):
        counts[int(x[i] * 10)] += 1


@program(IMAGE, zeros(256, np.int32))
def histogram_of_bytes_in_two_dimensions(image, counts):
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            counts[image[y, x]] += 1


@program(floats(200), zeros(1), error=RACE, mend=IN_ORDER)
def largest_in_a_cell(x, best):
    for i in range(len(x)):
        if x[i] > best[0]:
            best[0] = x[i]


@program(floats(50), zeros(50), error=CARRIED, mend=IN_ORDER)
def prefix_sum_in_a_local(x, out):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
        out[i] = total


@program(integers(9, 50), error=RACE, mend=IN_ORDER)
def prefix_sum_in_place(x):
    for i in range(1, len(x)):
        x[i] += x[i - 1]


@program(floats(50), zeros(50), 0.1, error=RACE, mend=IN_ORDER)
def moving_average(x, out, alpha):
    out[0] = x[0]
    for i in range(1, len(x)):
        out[i] = alpha * x[i] + (1 - alpha) * out[i - 1]


@program(floats(50), error=CARRIED, mend=IN_ORDER)
def filter_in_place(x) -> int:
    kept = 0
    for i in range(len(x)):
        if x[i] > 0.5:
            x[kept] = x[i]
            kept += 1
    return kept


@program(floats(200), zeros(200), zeros(1, int), error=RACE, mend=IN_ORDER)
def filter_with_a_counter_in_an_array(x, out, count):
    for i in range(len(x)):
        if x[i] > 0.5:
            out[count[0]] = x[i]
            count[0] += 1


@program(floats(30), zeros(30), 10, error=RACE, mend=IN_ORDER)
def heat_with_the_time_loop_inside(u, new, steps):
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            new[i] = u[i] + 0.1 * (u[i - 1] - 2 * u[i] + u[i + 1])
        for i in range(1, len(u) - 1):
            u[i] = new[i]


@program(floats(30), floats(30), 10, 0.01, error=RACE, mend=IN_ORDER)
def falling_with_the_time_loop_inside(x, v, steps, dt):
    for _ in range(steps):
        for i in range(len(x)):
            v[i] -= 9.81 * dt
            x[i] += v[i] * dt


@program(floats(30), 10, error=RACE, mend=IN_ORDER)
def decay_with_the_time_loop_inside(x, steps):
    for _ in range(steps):
        for i in range(len(x)):
            x[i] *= 0.9


@program(floats(30), 1.0, error=(Unsupported, "cannot stand under .*parallel=False"), mend=IN_ORDER)
def time_loop_as_a_while(x, end):
    t = 0.0
    while t < end:
        for i in range(len(x)):
            x[i] *= 0.9
        t += 0.125


@program(zeros(100), 0.01, error=CARRIED, mend=IN_ORDER)
def oscillator(path, dt):
    x, v = 1.0, 0.0
    for step in range(len(path)):
        v -= x * dt
        x += v * dt
        path[step] = x


@program(50_000, zeros(1))
def clock(steps, out):
    t = 0.0
    for _ in range(steps):
        t += 0.001
    out[0] = t


@program(floats(50), error=CARRIED, mend=IN_ORDER)
def argmax(x) -> int:
    best = 0
    for i in range(len(x)):
        if x[i] > x[best]:
            best = i
    return best


@program(
    floats(50),
    error=(Unsupported, "would carry a value .*max"),
    mend={"if x[i] > best:\n            best = x[i]": "best = max(best, x[i])"},
)
def maximum_by_a_test(x) -> float:
    best = -math.inf
    for i in range(len(x)):
        if x[i] > best:
            best = x[i]
    return best


@program(floats(50) + 1e9)
def range_of_values(x) -> float:
    low, high = 1e300, -1e300
    for i in range(len(x)):
        low = min(low, x[i])
        high = max(high, x[i])
    return high - low


@program(
    floats(40, 3),
    floats(5, 3),
    zeros(40, int),
    error=(Unsupported, "write math.inf"),
    mend={'float("inf")': "math.inf"},
)
def nearest_centre(points, centres, labels):
    for i in range(len(points)):
        best, nearest = float("inf"), -1
        for c in range(len(centres)):
            d = 0
            for k in range(3):
                d += (points[i, k] - centres[c, k]) ** 2
            if d < best:
                best, nearest = d, c
        labels[i] = nearest


@program(floats(40, 3), integers(5, 40), zeros((5, 3)), zeros(5, int))
def sums_of_clusters(points, labels, sums, sizes):
    for i in range(len(points)):
        sums[labels[i]] += points[i]
        sizes[labels[i]] += 1


@program(
    integers(5, 40) - 1,
    zeros(5, int),
    error=(IndexError, "index -1 is outside"),
    mend={"[labels[i]]": "[labels[i] % len(sizes)]"},
)
def label_of_minus_one_for_noise(labels, sizes):
    for i in range(len(labels)):
        sizes[labels[i]] += 1


@program(floats(20, 3), floats(20, 3), 0.1)
def particles(p, v, dt):
    for i in range(len(p)):
        v[i][2] -= 9.81 * dt
        p[i] += dt * v[i]
        if p[i, 2] < 0:
            v[i, 2] *= -0.5


@program(floats(10, 3))
def swap_of_rows_through_a_name(p):
    for i in range(len(p) // 2):
        j = len(p) - 1 - i
        saved = p[i].copy()
        p[i] = p[j]
        p[j] = saved


@program(floats(10, 3))
def swap_of_rows_as_a_tuple(p):
    for i in range(len(p) // 2):
        j = len(p) - 1 - i
        p[i], p[j] = p[j], p[i]


@program(floats(10, 3), floats(10, 3))
def row_updated_through_a_name(p, v):
    for i in range(len(p)):
        here = p[i]
        here += v[i]
        here[0] = 0.0


@program(
    floats(10, 3),
    error=(Unsupported, "a scalar in a row .*store a vector"),
    mend={"0.0": "tack.vec3(0.0)"},
)
def row_cleared_by_a_scalar(force):
    for i in range(len(force)):
        force[i] = 0.0


@program(floats(10, 3))
def row_scaled_and_shifted(p):
    for i in range(len(p)):
        p[i] *= 2
        p[i] += 1.0


@program(
    floats(10, 40),
    floats(10, 40),
    error=(Unsupported, r"is no vector.*a\[i, j\]"),
    mend={"a[i] += b[i]": "for j in range(40): a[i, j] += b[i, j]"},
)
def long_rows_added(a, b):
    for i in range(len(a)):
        a[i] += b[i]


@program(floats(10, 3), floats(10, 3))
def slice_of_a_row(a, b):
    for i in range(len(a)):
        a[i, :] = b[i, :]


@program(floats(12, 2), zeros((12, 2)))
def pair_forces(p, force):
    for i in range(len(p)):
        for j in range(i + 1, len(p)):
            d = p[j] - p[i]
            f = d / (d.dot(d) + 0.1)
            force[i] += f
            force[j] -= f


@program(floats(20, 3), zeros(3))
def centre_of_mass(p, centre):
    for i in range(len(p)):
        for k in range(3):
            centre[k] += p[i, k] / len(p)


@program(
    floats(20, 3),
    np.array([0, 0, -9.8]),
    0.1,
    error=(Unsupported, "not the array 'g'.*index"),
    mend={"g * dt": "[g[0], g[1], g[2]] * dt"},
)
def gravity_as_an_array(v, g, dt):
    for i in range(len(v)):
        v[i] += g * dt


@program(floats(5, 7), floats(7, 6), zeros((5, 6)))
def matrix_product(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


@program(floats(5, 7), floats(7, 6), zeros((5, 6)))
def matrix_product_with_the_sum_outermost(a, b, c):
    for k in range(len(b)):
        for i, j in tack.ndindex(len(a), b.shape[1]):
            c[i][j] += a[i][k] * b[k][j]


@program(
    floats(5, 7),
    floats(6, 7),
    zeros((5, 7)),
    error=(IndexError, r"b\[k, j\]: index 6 .*before it changed"),
    mend={"a.shape[1]": "len(b)"},
)
def matrix_product_of_the_wrong_shapes(a, b, c):
    for i, j in tack.ndindex(c.shape[0], c.shape[1]):
        for k in range(a.shape[1]):
            c[i, j] += a[i, k] * b[k, j]


@program(floats(6, 6))
def transpose_in_place(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j], a[j, i] = a[j, i], a[i, j]


@program(floats(6, 6), error=RACE, mend=IN_ORDER)
def symmetrize_in_place(a):
    for i in range(len(a)):
        for j in range(len(a)):
            a[i, j] = (a[i, j] + a[j, i]) / 2


@program(np.tril(floats(40, 40)) + np.eye(40), floats(40), zeros(40), error=RACE, mend=IN_ORDER)
def forward_substitution(lower, b, x):
    for i in range(len(b)):
        s = b[i]
        for j in range(i):
            s -= lower[i, j] * x[j]
        x[i] = s / lower[i, i]


@program(floats(20, 20) + 5 * np.eye(20), error=RACE, mend=IN_ORDER)
def elimination(a):
    n = len(a)
    for k in range(n):
        for i in range(k + 1, n):
            factor = a[i, k] / a[k, k]
            for j in range(k, n):
                a[i, j] -= factor * a[k, j]


@program(np.ones(100, np.uint8))
def sieve(is_prime):
    for i in range(2, len(is_prime)):
        if is_prime[i]:
            for j in range(i * i, len(is_prime), i):
                is_prime[j] = 0


@program(floats(32), 4, 8)
def bitonic_stage(x, j, k):
    for i in range(len(x)):
        partner = i ^ j
        if partner > i and (x[i] > x[partner]) == (i & k == 0):
            x[i], x[partner] = x[partner], x[i]


@program(floats(31), 1)
def odd_even_stage(x, phase):
    for i in range(phase, len(x) - 1, 2):
        if x[i] > x[i + 1]:
            x[i], x[i + 1] = x[i + 1], x[i]


@program(IMAGE, np.zeros_like(IMAGE))
def box_blur_of_bytes(image, out):
    h, w = image.shape
    for y in range(1, h - 1):
        for x in range(1, w - 1):
            total = 0
            for dy in range(-1, 2):
                for dx in range(-1, 2):
                    total += int(image[y + dy, x + dx])
            out[y, x] = total // 9


@program(IMAGE, zeros(IMAGE.shape, np.int32))
def gradient_of_bytes(image, out):
    for y, x in tack.ndindex(image.shape[0], image.shape[1] - 1):
        out[y, x] = abs(int(image[y, x + 1]) - int(image[y, x]))


@program(IMAGE, 1.5)
def brighten_bytes(image, gain):
    for y, x in tack.ndindex(image.shape[0], image.shape[1]):
        image[y, x] = min(int(image[y, x] * gain), 255)


@program(integers(256, (4, 5, 3), np.uint8), zeros((4, 5)))
def grey_from_colour(rgb, grey):
    for y, x in tack.ndindex(grey.shape):
        r, g, b = rgb[y, x]
        grey[y, x] = 0.299 * r + 0.587 * g + 0.114 * b


@program(
    floats(6, 6),
    zeros((6, 6)),
    error=(IndexError, "index -1 is outside .* dimension 1"),
    mend={"x - 1": "(x - 1) % 6"},
)
def blur_that_forgets_the_border(u, out):
    for y, x in tack.ndindex(6, 6):
        out[y, x] = u[y, x] + u[y, x - 1]


@program(integers(2, (8, 9)), zeros((8, 9), int))
def game_of_life(board, new):
    h, w = board.shape
    for y, x in tack.ndindex(h, w):
        n = -board[y, x]
        for dy in (-1, 0, 1):
            for dx in (-1, 0, 1):
                n += board[(y + dy) % h, (x + dx) % w]
        new[y, x] = n == 3 or (n == 2 and board[y, x])


@program(IMAGE, zeros(len(IMAGE), int))
def fnv_hash(rows, out):
    for i in range(len(rows)):
        h = 2166136261
        for j in range(rows.shape[1]):
            h = ((h ^ int(rows[i, j])) * 16777619) & 0xFFFFFFFF
        out[i] = h


@program(
    IMAGE,
    zeros(len(IMAGE), np.uint64),
    error=(TypeError, "holds both .*tack.u64"),
    mend={"int(rows[i, j])": "tack.u64(rows[i, j])", "0x100000001B3": "tack.u64(0x100000001B3)"},
)
def fnv_hash_of_64_bits(rows, out):
    for i in range(len(rows)):
        h = 0xCBF29CE484222325
        for j in range(rows.shape[1]):
            h = ((h ^ int(rows[i, j])) * 0x100000001B3) & 0xFFFFFFFFFFFFFFFF
        out[i] = h


@program(IMAGE, zeros(len(IMAGE), np.uint32))
def crc(rows, out):
    for i in range(len(rows)):
        crc = 0xFFFFFFFF
        for j in range(rows.shape[1]):
            crc ^= int(rows[i, j])
            for _ in range(8):
                crc = (crc >> 1) ^ (0xEDB88320 if crc & 1 else 0)
        out[i] = crc ^ 0xFFFFFFFF


@program(integers(256, 50), error=CARRIED, mend=IN_ORDER)
def checksum_by_exclusive_or(data) -> int:
    check = 0
    for i in range(len(data)):
        check ^= data[i]
    return check


@program(zeros(21, int))
def factorials(out):
    for n in range(len(out)):
        product = 1
        for k in range(2, n + 1):
            product *= k
        out[n] = product


@program(20, error=CARRIED, mend=IN_ORDER)
def factorial(n) -> int:
    product = 1
    for k in range(2, n + 1):
        product *= k
    return product


@program(zeros(90, int))
def fibonacci(out):
    for n in range(len(out)):
        a, b = 0, 1
        for _ in range(n):
            a, b = b, a + b
        out[n] = a


@program(np.array([27, 113383, 159487], np.int32), zeros(3, np.int32))
def collatz(starts, steps):
    for i in range(len(starts)):
        n = int(starts[i])
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps[i] += 1


def power(base, exponent, modulus):
    result = 1
    while exponent > 0:
        if exponent & 1:
            result = result * base % modulus
        base = base * base % modulus
        exponent >>= 1
    return result


@program(zeros(10, int), 12345, 1_000_000_007, uses=[power])
def modular_power(out, base, modulus):
    for i in range(len(out)):
        out[i] = power(base, 1000 + i, modulus)


@program(500, 42)
def monte_carlo(n, seed) -> tack.f64:
    inside = 0
    for i in range(n):
        state = (seed + i * 7919) * 48271 % 2147483647
        x = state / 2147483647
        y = state * 48271 % 2147483647 / 2147483647
        inside += x * x + y * y < 1
    return 4 * inside / n


@program(zeros(20), 42, error=CARRIED, mend=IN_ORDER)
def random_numbers_from_one_seed(out, seed):
    for i in range(len(out)):
        seed = (1103515245 * seed + 12345) % 2**31
        out[i] = seed / 2**31


@program(0.0, 1.0, 10000)
def midpoint_rule(a, b, n) -> tack.f64:
    h = (b - a) / n
    total = 0.0
    for i in range(n):
        total += 4 / (1 + (a + (i + 0.5) * h) ** 2)
    return total * h


@program(zeros(1))
def alternating_series(out):
    total = 0
    for k in range(1000):
        total += (-1) ** k / (2 * k + 1)
    out[0] = 4 * total


def search(table, x):
    low, high = 0, len(table)
    while low < high:
        middle = (low + high) // 2
        if table[middle] < x:
            low = middle + 1
        else:
            high = middle
    return low


@program(np.sort(floats(33)), floats(20), zeros(20, int), uses=[search])
def binary_search(table, x, out):
    for i in range(len(x)):
        out[i] = search(table, x[i])


def find(table, x):
    for k in range(len(table)):
        if table[k] == x:
            return k


@program(
    np.arange(5),
    np.arange(8),
    zeros(8, int),
    uses=[find],
    error=(TypeError, "ended without returning .*return"),
    mend={"return k": "return k\n    return -1"},
)
def search_that_forgets_the_miss(table, x, out):
    for i in range(len(x)):
        out[i] = find(table, x[i])


@program(
    np.array([0.0, -2, 3, 0]),
    zeros(4),
    error=(UnboundLocalError, "'sign' is read before it has a value"),
    mend={"if x[i] > 0:": "sign = 0\n        if x[i] > 0:"},
)
def sign_that_forgets_zero(x, out):
    for i in range(len(x)):
        if x[i] > 0:
            sign = 1
        elif x[i] < 0:
            sign = -1
        out[i] = sign


@program(floats(50), error=(Unsupported, "can only `return` .*parallel=False"), mend=IN_ORDER)
def first_match_by_return(x) -> int:
    for i in range(len(x)):
        if x[i] > 0.8:
            return i
    return -1


@program(
    floats(50),
    error=(Unsupported, "is read after the parallel loop .*parallel=False"),
    mend=IN_ORDER,
)
def any_by_a_flag(x) -> int:
    found = False
    for i in range(len(x)):
        if x[i] > 0.8:
            found = True
    return found


@program(
    floats(50),
    zeros(1, int),
    error=(Unsupported, "cannot leave a parallel loop.*parallel=False"),
    mend=IN_ORDER,
)
def first_match_by_break(x, out):
    for i in range(len(x)):
        if x[i] > 0.8:
            out[0] = i
            break


@program(
    floats(5, 9),
    zeros(5, int),
    error=(NameError, "copy it to another local"),
    mend={"if x[i, j]": "last = j\n            if x[i, j]", "out[i] = j": "out[i] = last"},
)
def loop_variable_after_a_break(x, out):
    for i in range(len(x)):
        for j in range(x.shape[1]):
            if x[i, j] > 0.7:
                break
        out[i] = j


@program(STAMPS, zeros(len(STAMPS) - 1))
def seconds_between_stamps(stamps, gaps):
    for i in range(len(gaps)):
        gaps[i] = (stamps[i + 1] - stamps[i]) / 1e9


@program(np.arange(19000, 19005, dtype=np.int32), zeros(5, int))
def days_to_nanoseconds(days, out):
    for i in range(len(days)):
        out[i] = int(days[i]) * 86400 * 10**9


@program(np.arange(19000, 19005, dtype=np.int32), zeros(5, int))
def days_to_milliseconds(days, out):
    for i in range(len(days)):
        out[i] = 1000 * 86400 * int(days[i])


@program(
    floats(9),
    zeros(9),
    error=(IndexError, r"do not wrap.*len\(a\) - 1"),
    mend={"x[-1]": "x[len(x) - 1]"},
)
def last_element(x, out):
    for i in range(len(x)):
        out[i] = x[i] / x[-1]


@program(
    floats(9),
    zeros(9),
    error=(IndexError, "index 9 is outside .*before it changed"),
    mend={"len(x)": "len(x) - 1"},
)
def differences_off_by_one(x, out):
    for i in range(len(x)):
        out[i] = x[i + 1] - x[i]


@program(floats(40), error=RACE, mend=IN_ORDER)
def reverse_in_place_all_the_way(x):
    for i in range(len(x)):
        x[i] = x[len(x) - 1 - i]


@program(floats(40), error=RACE, mend=IN_ORDER)
def normalize_by_the_first(x):
    for i in range(len(x)):
        x[i] /= x[0]


@program(
    np.array([0.0, 2.0, 3.0]),
    zeros(3),
    error=(Unsupported, "x if x else 5.0"),
    mend={"w[i] or": "w[i] if w[i] else"},
)
def default_weight(w, out):
    for i in range(len(w)):
        out[i] = w[i] or 5.0


@program(
    np.array([0.0, 6.0, 9.0]),
    np.array([0, 2, 3]),
    zeros(3),
    error=(Unsupported, "x if x else 1"),
    mend={"counts[i] or": "counts[i] if counts[i] else"},
)
def mean_that_avoids_zero(sums, counts, out):
    for i in range(len(sums)):
        out[i] = sums[i] / (counts[i] or 1)


@program(floats(20), zeros(20, np.uint8))
def inverted_mask(x, out):
    for i in range(len(x)):
        if ~(x[i] > 0.5) & (x[i] > 0.1):
            out[i] = 1


@program(floats(20), zeros(20))
def median_of_five(x, out):
    for i in range(2, len(x) - 2):
        w = tack.local_array(float, 5)
        for k in range(5):
            w[k] = x[i + k - 2]
        for a in range(5):
            for b in range(4 - a):
                if w[b] > w[b + 1]:
                    w[b], w[b + 1] = w[b + 1], w[b]
        out[i] = w[2]


@program(integers(4, (20, 9)), zeros(20, int))
def list_of_counts(votes, out):
    for i in range(len(votes)):
        counts = [0, 0, 0, 0]
        for j in range(votes.shape[1]):
            counts[votes[i, j]] += 1
        out[i] = max(counts)


@program(floats(200, 3), zeros(3), zeros(200), error=RACE, mend=IN_ORDER)
def scratch_shared_by_all_iterations(x, scratch, out):
    for i in range(len(x)):
        for k in range(3):
            scratch[k] = x[i, k] ** 2
        out[i] = scratch[0] + scratch[1] + scratch[2]


@program(
    floats(20, 3),
    zeros(20),
    error=(Unsupported, "first value inside the loop"),
    mend={"for k in": "s = 0.0\n        for k in"},
)
def sum_that_is_never_reset(x, out):
    s = 0.0
    for i in range(len(x)):
        for k in range(3):
            s += x[i, k]
        out[i] = s
        s = 0.0


@program(floats(300).astype(np.float32) + 1000, zeros(2))
def variance_of_f32_in_f64(x, out):
    total, squares = 0.0, 0.0
    for i in range(len(x)):
        total += float(x[i])
    mean = total / len(x)
    for i in range(len(x)):
        squares += (float(x[i]) - mean) ** 2
    out[0], out[1] = mean, squares / len(x)


@program(floats(4, 20) * 900, zeros((4, 20)))
def softmax(x, out):
    for i in range(len(x)):
        top, total = x[i, 0], 0
        for j in range(len(x[i])):
            top = max(top, x[i][j])
        for j in range(len(x[i])):
            out[i, j] = math.exp(x[i, j] - top)
            total += out[i, j]
        for j in range(len(x[i])):
            out[i, j] /= total


@program(*[floats(40)] * 2, error=(RuntimeError, "share memory.*parallel=False"), mend=IN_ORDER)
def smoothing_into_its_own_input(x, out):
    for i in range(1, len(x) - 1):
        out[i] = (x[i - 1] + x[i + 1]) / 2


@program(*[floats(40)] * 3)
def doubling_into_its_own_input(a, b, out):
    for i in range(len(out)):
        out[i] = a[i] + b[i]


@program(
    floats(20, 20),
    *[floats(20)] * 2,
    error=(RuntimeError, "share memory.*parallel=False"),
    mend=IN_ORDER,
)
def product_into_its_own_input(a, x, y):
    for i in range(len(a)):
        s = 0.0
        for j in range(len(x)):
            s += a[i, j] * x[j]
        y[i] = s


@program(zeros(0))
def sum_of_nothing(x) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i]
    return total


@program(
    zeros(0),
    error=(IndexError, r"index 0 is outside \[0, 0\)"),
    mend={"x[0]": "x[0] if len(x) else -math.inf"},
)
def maximum_of_nothing(x) -> float:
    best = x[0]
    for i in range(1, len(x)):
        best = max(best, x[i])
    return best


@program(floats(9), zeros(9))
def copy_by_enumerate(x, out):
    for i, value in enumerate(x):
        out[i] = value


@program(
    floats(9), error=(Unsupported, "-> float"), mend={"(x):\n    total": "(x) -> float:\n    total"}
)
def result_with_no_annotation(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
    return total


@program(floats(9), zeros(9))
def numpys_functions(x, out):
    for i in range(len(x)):
        out[i] = np.sqrt(x[i]) * np.pi


@program(floats(4, 3), error=(IndexError, r"a.flat\[k\]"), mend={"x[i]": "x.flat[i]"})
def flat_loop_over_a_grid(x):
    for i in range(x.size):
        x[i] *= 2


@program(floats(20) * 8 - 4, zeros(20, int), zeros(20), 2.5)
def periodic_cells(x, cell, wrapped, box):
    for i in range(len(x)):
        cell[i] = math.floor(x[i] / 0.5) % 5
        wrapped[i] = x[i] % box


@program(np.array([0, 2, 2, 5]), np.array([0, 2, 0, 1, 2]), floats(5), floats(3), zeros(3))
def sparse_product(starts, columns, values, x, y):
    for row in range(len(y)):
        for k in range(starts[row], starts[row + 1]):
            y[row] += values[k] * x[columns[k]]


@program(floats(9), True, error=(Unsupported, "cannot stand under .*parallel=False"), mend=IN_ORDER)
def loop_under_a_flag(x, is_doubled):
    if is_doubled:
        for i in range(len(x)):
            x[i] *= 2


@program(floats(5, 4), zeros(5))
def sum_of_a_row(x, out):
    for i in range(len(x)):
        out[i] = sum(x[i])


@program(integers(256, (9, 3), np.uint8), zeros(9, int))
def sum_of_a_row_of_bytes(x, out):
    for i in range(len(x)):
        out[i] = x[i].sum()


@program(np.full((3, 3), 2**30, np.int32), zeros(3, int))
def sum_of_a_row_of_i32(x, out):
    for i in range(len(x)):
        out[i] = x[i].sum()


@program(floats(4, 3), zeros(4))
def row_seen_after_a_write(p, out):
    for i in range(len(out)):
        old = p[i]
        p[i] += 1.0
        out[i] = old[0]


def push(r):
    r *= 2
    r[0] = 1


@program(floats(4, 3), uses=[push])
def row_changed_by_a_helper(p):
    for i in range(len(p)):
        push(p[i])


@program(
    floats(4, 3),
    zeros(4),
    error=(Unsupported, r"a\[i\].copy\(\)"),
    mend={"= p[i]": "= p[i].copy()"},
)
def row_rebound_to_its_double(p, out):
    for i in range(len(p)):
        r = p[i]
        r = r * 2
        out[i] = r[0]


@program(
    floats(4, 3),
    zeros((4, 3)),
    error=(Unsupported, r"tack.vec3\(0.0\)"),
    mend={"0.0": "tack.vec3(0.0)"},
)
def sum_of_rows_from_zero(p, out):
    for i in range(len(p)):
        f = 0.0
        for j in range(len(p)):
            f += p[j] - p[i]
        out[i] = f


@program(floats(4, 3), zeros(4))
def spread_and_square_of_a_row(p, out):
    for i in range(len(p)):
        out[i] = p[i].max() - p[i].min() + p[i] @ p[i]


@program(IMAGE, zeros(6, int))
def packed_colour(p, out):
    for i in range(len(p)):
        out[i] = int(p[i, 0]) << 24 | int(p[i, 1]) << 16 | int(p[i, 2])


@program(np.array([100000], np.int32), zeros(1))
def square_of_i32(p, out):
    for i in range(len(p)):
        out[i] = int(p[i]) ** 2


@program(floats(9, 3), zeros(3), error=CARRIED, mend=IN_ORDER)
def sums_in_a_list(a, out):
    s = [0.0, 0.0, 0.0]
    for i in range(len(a)):
        for k in range(3):
            s[k] += a[i, k]
    for k in range(3):
        out[k] = s[k]


@program(floats(40), error=RACE, mend=IN_ORDER)
def shift_left(a):
    for i in range(len(a) - 1):
        a[i] = a[i + 1]


@program(floats(8, 8), 1)
def red_black(u, colour):
    for i in range(1, 7):
        for j in range(1, 7):
            if (i + j) % 2 == colour:
                u[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) / 4


@program(floats(8, 8))
def boundary_rows(u):
    for i in range(8):
        u[i, 0] = u[i, 1]
        u[i, 7] = u[i, 6]


@program(floats(40), error=RACE, mend=IN_ORDER)
def periodic_in_place(x):
    n = len(x)
    for i in range(n):
        x[i] = x[(i + 1) % n]


@program(floats(30), floats(30), 100, error=RACE, mend=IN_ORDER)
def time_loop_with_clamp(x, v, steps):
    for _ in range(steps):
        for i in range(len(x)):
            if x[i] < 50:
                x[i] += v[i]


@program(floats(60), zeros(60), error=RACE, mend=IN_ORDER)
def prefix_guarded_by_index(x, out):
    for i in range(len(x)):
        if i == 0:
            out[i] = x[i]
        else:
            out[i] = out[i - 1] + x[i]


@program(floats(60), error=RACE, mend=IN_ORDER)
def in_place_stencil_clamped(u):
    n = len(u)
    for i in range(n):
        u[i] = (u[max(i - 1, 0)] + u[min(i + 1, n - 1)]) / 2


@program(floats(60, 3), zeros(3), error=RACE, mend=IN_ORDER)
def column_max_by_test(x, top):
    for i in range(len(x)):
        for k in range(3):
            if x[i, k] > top[k]:
                top[k] = x[i, k]


@program(
    floats(60),
    zeros(1),
    error=(RuntimeError, r"a race on .*\+="),
    mend={"t[0] = t[0] +": "t[0] +="},
)
def guarded_total_spelled_out(x, t):
    for i in range(len(x)):
        if x[i] > 0.1:
            t[0] = t[0] + x[i]


@program(floats(60), zeros(30), error=RACE, mend=IN_ORDER)
def downsample(x, t):
    for i in range(len(x)):
        t[i // 2] = t[i // 2] + x[i]


@program(np.array([3]), floats(30), error=RACE, mend=IN_ORDER)
def time_loop_around_a_count_from_an_array(n, x):
    for _ in range(100):
        for i in range(n[0]):
            x[i] *= 0.9
