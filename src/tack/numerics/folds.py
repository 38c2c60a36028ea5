"""The kernels that reduce the middle axis of an array of shape `(outer, n, inner)`.

With an `inner` of 1 the terms of a result are a row, which one iteration reduces. Otherwise, and
for the sums of long rows, each *pass* makes the axis 16 times shorter. Part c of its result takes
the terms c, c + parts, c + 2 * parts and so on, so neighbouring iterations read neighbouring
scalars whatever `inner` is. The order of a sum follows from the shape alone, and so is the same on
every device. For its extreme, a long row is cut into *stretches*, which are reduced as rows are.
"""

from collections.abc import Iterator
from typing import Any

from tack.frontend.intrinsics import ndindex, select
from tack.frontend.primitives import from_bits, is_double, is_float, like, to_bits, unchecked
from tack.ir.types import ScalarType, i32, i64
from tack.lang.constant import constant
from tack.lang.func import func
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Flag, Id, In, Int, Num, Out
from tack.numerics.operands import new_scalars, reshaped

_TERMS = 16  # With more, the CPU no longer fetches ahead at all the places that a part reads.
_LONGEST_ROW = 2**14
_STRETCH = constant(2**12)


def _passes(n: int, inner: int, longest_row: int = _LONGEST_ROW) -> Iterator[int]:
    """The scalars that each pass leaves for one index of the outer axis."""
    while inner > 1 or n > longest_row:
        # With an odd count, a part's terms do not all fall in one set of the cache.
        n = 1 if n <= 2 * _TERMS else -(-n // _TERMS) | 1
        yield n * inner
        if n == 1:
            return


def sums(values: Array, outer: int, n: int, inner: int, type: ScalarType) -> Array:
    """In `type`, with shape `(outer, inner)`. Like the others, it needs at least one term."""
    values = reshaped(values, (outer, n * inner))
    for width in _passes(n, inner, 1 if type.is_complex else _LONGEST_ROW):
        terms, values = values, new_scalars((outer, width), type, values._device)
        _add_parts(terms, values)
    if inner > 1 or (type.is_complex and n > 1):
        return values
    out = new_scalars((outer,), type, values._device)
    _add_rows(values, out)
    return out


def extremes(values: Array, outer: int, n: int, inner: int, is_min: bool) -> Array:
    """A NaN wins, and -0.0 is below 0.0."""
    values, type = reshaped(values, (outer, n * inner)), values._spec.element
    while inner == 1 and n > _LONGEST_ROW:
        n = -(-n // _STRETCH)
        terms, values = values, new_scalars((outer, n), type, values._device)
        _top_of_stretches(terms, -is_min, values)
    for width in _passes(n, inner):
        terms, values = values, new_scalars((outer, width), type, values._device)
        _top_of_parts(terms, -is_min, values)
    if inner > 1:
        return values
    out = new_scalars((outer,), type, values._device)
    _top_of_rows(values, -is_min, out)
    return out


def places(values: Array, outer: int, n: int, inner: int, is_min: bool) -> Array:
    """Where each extreme first is. A NaN wins, and the two zeros are equal."""
    terms, type, device = reshaped(values, (outer, n * inner)), values._spec.element, values._device
    if inner == 1 and n <= _LONGEST_ROW:
        found = new_scalars((outer,), i64, device)
        _place_in_rows(terms, -is_min, found)
        return found

    def results(width: int) -> tuple[Array, Array]:
        index_type = i32 if width > inner and i32.holds(n) else i64
        shape = outer, width
        return new_scalars(shape, type, device), new_scalars(shape, index_type, device)

    if inner == 1:
        values, found = results(-(-n // _STRETCH))
        _place_in_stretches(terms, -is_min, values, found)
        widths = _passes(values._shape[1], 1, 1)
    else:
        widths = _passes(n, inner)
        values, found = results(next(widths))
        _place_in_parts(terms, -is_min, inner, values, found)
    for width in widths:
        terms, earlier, (values, found) = values, found, results(width)
        _merge_places(terms, earlier, -is_min, values, found)
    return found


@func
def _count(terms: In, parts: Out, part: Id) -> Any:
    """How many terms every part has, and whether this one has one more."""
    rounds = terms.shape[1] // parts.shape[1]
    return rounds, rounds * parts.shape[1] + part < terms.shape[1]


# --- Sums ---


@kernel
def _add_rows(terms: In, out: Out) -> None:
    for i in range(len(out)):
        zero = like(out[i], 0)
        out[i] = sum((like(zero, terms[i, k]) for k in range(terms.shape[1])), zero)


@kernel
def _add_parts(terms: In, parts: Out) -> None:
    for i, p in ndindex(parts.shape):
        rounds, has_more = _count(terms, parts, p)
        total = like(parts[i, p], 0)
        for k in range(rounds):
            total += like(total, terms[i, k * parts.shape[1] + p])
        if has_more:
            total += like(total, terms[i, rounds * parts.shape[1] + p])
        parts[i, p] = total


# --- Extremes ---

# Values compare as integer *keys*. With `invert` -1 each key is complemented, so that the greatest
# key is that of the least value. A NaN takes the highest key, which is itself the key of a NaN.


@func
def _highest(x: Num) -> Any:
    if is_double(x):
        return i64(0x7FFF_FFFF_FFFF_FFFF)
    return i32(0x7FFF_FFFF)


@func
def _key(x: Num, invert: Flag) -> Any:
    if is_float(x):
        bits, top = to_bits(x), _highest(x)
        return select(x != x, top, select(bits < 0, bits ^ top, bits) ^ invert)
    return x ^ like(x, invert)


@func
def _value(key: Int, invert: Flag, model: Num) -> Any:
    bits = key ^ like(key, invert)
    if is_float(model):
        return from_bits(select(bits < 0, bits ^ _highest(model), bits))
    return bits


@func
def _rank(x: Num, invert: Flag) -> Any:
    """A key that is the same for both zeros."""
    if is_float(x):
        return _key(select(x == 0, like(x, 0), x), invert)
    return _key(x, invert)


@func
def _length_of(stretch: Id, terms: In) -> Any:
    return min(_STRETCH, terms.shape[1] - stretch * _STRETCH)


@func
def _top(terms: In, i: Id, start: Id, count: Int, invert: Flag) -> Any:
    best = _key(terms[i, start], invert)
    for k in range(count):
        best = max(best, _key(terms[i, start + k], invert))
    return _value(best, invert, terms[i, start])


@kernel
def _top_of_rows(terms: In, invert: Flag, out: Out) -> None:
    for i in range(len(out)):
        out[i] = _top(terms, i, 0, terms.shape[1], invert)


@kernel
def _top_of_stretches(terms: In, invert: Flag, out: Out) -> None:
    for i, s in ndindex(out.shape):
        out[i, s] = _top(unchecked(terms), i, s * _STRETCH, _length_of(s, terms), invert)


@kernel
def _top_of_parts(terms: In, invert: Flag, parts: Out) -> None:
    for i, p in ndindex(parts.shape):
        rounds, has_more = _count(terms, parts, p)
        best = _key(terms[i, p], invert)
        for k in range(1, rounds):
            best = max(best, _key(terms[i, k * parts.shape[1] + p], invert))
        if has_more:
            best = max(best, _key(terms[i, rounds * parts.shape[1] + p], invert))
        parts[i, p] = _value(best, invert, terms[i, p])


@func
def _place(terms: In, i: Id, start: Id, count: Int, invert: Flag) -> Any:
    best, place = _rank(terms[i, start], invert), i32(0)
    for k in range(count):
        key = _rank(terms[i, start + k], invert)
        if key > best:
            best, place = key, i32(k)
    return start + place


@kernel
def _place_in_rows(terms: In, invert: Flag, found: Out) -> None:
    for i in range(len(found)):
        found[i] = _place(terms, i, 0, terms.shape[1], invert)


@kernel
def _place_in_stretches(terms: In, invert: Flag, tops: Out, found: Out) -> None:
    for i, s in ndindex(found.shape):
        place = _place(unchecked(terms), i, s * _STRETCH, _length_of(s, terms), invert)
        tops[i, s], found[i, s] = unchecked(terms)[i, place], place


@kernel
def _place_in_parts(terms: In, invert: Flag, inner: Int, parts: Out, found: Out) -> None:
    for i, p in ndindex(parts.shape):
        rounds, has_more = _count(terms, parts, p)
        best, round = _rank(terms[i, p], invert), i32(0)
        for k in range(1, rounds):
            key = _rank(terms[i, k * parts.shape[1] + p], invert)
            best, round = max(best, key), select(key > best, i32(k), round)
        if has_more:
            key = _rank(terms[i, rounds * parts.shape[1] + p], invert)
            best, round = max(best, key), select(key > best, i32(rounds), round)
        parts[i, p] = _value(best, invert, terms[i, p])
        found[i, p] = (round * parts.shape[1] + p) // inner


@kernel
def _merge_places(terms: In, earlier: In, invert: Flag, parts: Out, found: Out) -> None:
    for i, p in ndindex(parts.shape):
        best, place = _rank(terms[i, p], invert), earlier[i, p]
        for k in range(p + parts.shape[1], terms.shape[1], parts.shape[1]):
            key, own = _rank(terms[i, k], invert), earlier[i, k]
            wins = (key > best) | ((key == best) & (own < place))
            best, place = max(best, key), select(wins, own, place)
        parts[i, p], found[i, p] = _value(best, invert, terms[i, p]), place
