"""Which attributes of a device object are compiled in, and which are passed on each call."""

import dataclasses
import enum
import math
import typing

import numpy as np
import pytest
from support.engines import LENGTHS

import tack

pytestmark = pytest.mark.usefixtures("engine")


@pytest.fixture
def sample():
    """Gives `get(k)` for k below n, through a kernel that has compiled nothing yet."""

    @tack.kernel
    def read(source, out):
        for k in range(len(out)):
            out[k] = source.get(k)

    def sample(source, n=5, dtype=tack.f32):
        out = tack.empty(n, dtype)
        read(source, out)
        sample.compilations = read._variants.compilations
        return out.numpy().tolist()

    return sample


@tack.device_class
class Line:
    slope = 2

    def __init__(self, offset):
        self.offset = offset

    @tack.func
    def get(self, k):
        return self.offset + self.slope * k


@tack.device_class
class Holder:
    def __init__(self, value):
        self.value = value

    @tack.func
    def get(self, k):
        return self.value


@tack.device_class
class Stored:
    def __init__(self, data):
        self.data = data

    @tack.func
    def get(self, k):
        return self.data[k]


def line(offset, slope, n=5):
    return [offset + slope * k for k in range(n)]


def test_one_kernel_serves_every_pair_of_classes():
    @tack.kernel
    def add(a, b, out):
        for k in range(len(out)):
            out[k] = a.get(k) + b.get(k)

    for n in LENGTHS:
        data, out = np.arange(n, dtype=np.float32) ** 2, tack.empty(n)
        for other, values in (Stored(tack.array(data)), data), (Holder(0.5), 0.5):
            add(Stored(tack.array(data)), other, out)
            np.testing.assert_array_equal(out.numpy(), data + values)
    assert add._variants.compilations == 2


def test_instance_numbers_are_read_on_each_call_and_never_recompile(sample):
    source = Line(1)
    assert sample(source) == line(1, 2)
    source.offset = -7
    assert sample(source) == line(-7, 2)
    assert sample(Line(40)) == line(40, 2)
    assert sample(Line(True)) == line(1, 2)
    assert sample.compilations == 1


def test_instance_numbers_are_typed_as_arguments_are(sample):
    assert sample(Holder(2**62 + 1), 1, tack.i64) == [2**62 + 1]
    assert sample(Holder(2**64 - 1), 1, tack.u64) == [2**64 - 1]
    assert sample(Holder(0.1), 1, tack.f64) == [0.1]


def test_an_f64_array_within_an_object_sets_the_precision():
    @tack.kernel
    def surviving_bits(holder, tiny, out):
        for k in range(1):
            out[k] = (1.0 + tiny) - 1.0

    out = tack.empty(1)
    for dtype, expected in (tack.f32, 0.0), (tack.f64, 2.0**-40):
        surviving_bits(Holder((1, Stored(tack.zeros(1, dtype)))), 2.0**-40, out)
        assert out[0] == expected


def test_a_changed_class_constant_compiles_once_per_value(sample, monkeypatch):
    source = Line(1)
    for slope, compilations in (2, 1), (3, 2), (0.5, 3), (2, 3), (2.0, 4):
        monkeypatch.setattr(Line, "slope", slope)
        assert sample(source) == line(1, slope)
        assert sample.compilations == compilations


def test_class_constants_tell_zeros_apart_and_match_nan(sample, monkeypatch):
    source = Holder(0)
    del source.value
    for value, compilations in (0.0, 1), (-0.0, 2), (math.nan, 3), (float("nan"), 3):
        monkeypatch.setattr(Holder, "value", value, raising=False)
        assert repr(sample(source, 1)) == repr([value])
        assert sample.compilations == compilations


def test_an_instance_number_that_shadows_a_class_constant_is_compiled_in(sample):
    plain, steep = Line(1), Line(1)
    for slope, compilations in (5, 1), (6, 2), (5, 2):
        steep.slope = slope
        assert sample(steep) == line(1, slope)
        assert sample.compilations == compilations
    assert sample(plain) == line(1, 2)


def test_changes_are_seen_after_many_identical_calls(sample, monkeypatch):
    def check(offset, slope):
        for _ in range(12):  # Enough for the kernel to take its fastest call path.
            assert sample(source) == line(offset, slope)

    source = Line(1)
    check(1, 2)
    source.offset = 0.5
    check(0.5, 2)
    monkeypatch.setattr(Line, "slope", 3)
    check(0.5, 3)
    source.slope = 4
    check(0.5, 4)
    del source.slope
    check(0.5, 3)


def test_a_class_default_of_none_leaves_the_instance_number_open(sample):
    class Unset(Holder):
        value = None

    assert [sample(Unset(value), 1) for value in (3, 4)] == [[3], [4]]
    assert sample.compilations == 1


def test_class_floats_are_weak_and_typed_constants_keep_their_type(sample):
    class Tenth(Stored):
        factor = 0.1

        @tack.func
        def get(self, k):
            return self.data[k] * self.factor

    class Wrapping(Stored):
        factor = tack.constant(2**31 + 1, tack.u32)
        get = Tenth.get

    single = float(np.float32(3) * np.float32(0.1))
    assert sample(Tenth(tack.array([3.0])), 1, tack.f64) == [single]
    assert sample(Tenth(tack.array([3.0], tack.f64)), 1, tack.f64) == [3 * 0.1]
    assert sample(Wrapping(tack.array([6], tack.u32)), 1, tack.i64) == [6]


def test_enumerations_are_integers(sample):
    class Slope(enum.IntEnum):
        STEEP = 9

    class Steep(Line):
        slope = Slope.STEEP

    assert sample(Steep(Slope.STEEP)) == line(9, 9)


def test_a_replaced_array_recompiles_only_for_another_type(sample):
    source = Stored(tack.array([1.0, 2.0]))
    assert sample(source, 2) == [1, 2]
    source.data = tack.array([3.0, 4.0, 5.0])
    assert (sample(source, 3), sample.compilations) == ([3, 4, 5], 1)
    source.data = tack.array([6, 7], tack.i16)
    assert (sample(source, 2), sample.compilations) == ([6, 7], 2)


def test_arrays_may_sit_on_the_class_and_be_held_twice():
    @tack.device_class
    class Both:
        table = tack.array([10, 20, 30])

        def __init__(self, source, target):
            self.source, self.target = source, target

    @tack.kernel
    def overwrite_then_read(both):
        for k in range(len(both.table)):
            both.target[k] = both.table[k]
            both.target[k] = both.source[k] + 1

    data = tack.zeros(3, tack.i32)
    overwrite_then_read(Both(data, data))
    assert data.numpy().tolist() == [11, 21, 31]


def test_invisible_attributes_have_no_effect(sample):
    source = Line(1)
    for extra in "text", None, [1, 2], {"a": 1}, object(), len, (1, "a"):
        source.extra, source._itself, source._count = extra, source, 2**80
        assert sample(source) == line(1, 2)
    assert sample.compilations == 1


def test_properties_never_run(sample):
    class Touchy(Line):
        @property
        def trap(self):
            raise AssertionError

    assert sample(Touchy(1)) == line(1, 2)


def test_an_unused_numpy_attribute_does_not_move_or_stop_the_call(sample):
    source = Stored(tack.array([1.0]))
    source.notes = np.zeros((4, 4), np.float16)[:, ::2]
    assert sample(source, 1) == [1]


def test_class_constants_size_local_arrays_and_instance_numbers_bound_loops():
    @tack.device_class
    class Window:
        taps = 3

        def __init__(self, data, count):
            self.data, self.count = data, count

    class Wide(Window):
        taps = 5

    @tack.kernel
    def reversed_digits(window, out):
        for i in range(window.count):
            taps = tack.local_array(tack.i32, window.taps)
            for t in range(window.taps):
                taps[window.taps - 1 - t] = window.data[i + t]
            number = 0
            for t in range(len(taps)):
                number = number * 10 + taps[t]
            out[i] = number

    data = np.random.default_rng(0).integers(0, 10, 80)
    for cls in Window, Wide:
        for n in LENGTHS:
            out = tack.empty(n, tack.i32)
            reversed_digits(cls(tack.array(data, tack.i32), n), out)
            expected = [data[i : i + cls.taps] @ 10 ** np.arange(cls.taps) for i in range(n)]
            assert out.numpy().tolist() == expected
    assert reversed_digits._variants.compilations == 2


# --- Tuples, tables and types ---


@tack.device_class
class Tile:
    @tack.func
    def get(self, k):
        rows, columns = self.shape
        return k * len(self.shape) + 100 * rows + 10 * columns + self.shape[-1]


def test_an_instance_tuple_is_one_open_number_per_entry(sample):
    tile = Tile()
    for tile.shape in (1, 2), (3, 4):
        assert sample(tile) == line(100 * tile.shape[0] + 11 * tile.shape[1], 2)
    assert sample.compilations == 1


def test_a_class_tuple_is_compiled_in(sample):
    class Fixed(Tile):
        shape = (1, 2)

    assert sample(Fixed()) == line(122, 2)
    Fixed.shape = (3, 4)
    assert sample(Fixed()) == line(344, 2)
    assert sample.compilations == 2


def test_tuples_hold_arrays_objects_and_other_tuples(sample):
    class Mixed(Holder):
        @tack.func
        def get(self, k):
            return self.value[0][k] + self.value[1].get(k) * self.value[2][1]

    source = Mixed((tack.array([1, 2]), Line(3), (0, 0.5)))
    assert sample(source, 2) == [1 + 3 * 0.5, 2 + 5 * 0.5]


def test_tables_and_scalar_types_as_attributes(sample):
    class Lookup(Holder):
        table = tack.constant([5, 300, -1])

        @tack.func
        def get(self, k):
            scratch = tack.local_array(self.value, 1)
            scratch[0] = self.table[k]
            return scratch[0] + self.value(256)

    assert sample(Lookup(tack.i32), 3) == [261, 556, 255]
    assert sample(Lookup(tack.u8), 3) == [5, 44, 255]


# --- Other kinds of class ---


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"slots": True}])
def test_dataclasses(sample, options):
    @tack.device_class
    @dataclasses.dataclass(**options)
    class Ramp:
        data: tack.Array
        offset: float
        slope: typing.ClassVar[int] = 3

        @tack.func
        def get(self, k):
            return self.data[k] + self.offset + self.slope * k

    for offset in 0.5, 1.5:
        assert sample(Ramp(tack.ones(5), offset)) == line(1 + offset, 3)
    assert sample.compilations == 1


@pytest.mark.parametrize(("slots", "compilations"), [(False, 3), (True, 1)])
def test_a_dataclass_default_is_a_class_constant_unless_it_has_a_slot(sample, slots, compilations):
    @tack.device_class
    @dataclasses.dataclass(slots=slots)
    class Timed:
        time: float = 0.0

        @tack.func
        def get(self, k):
            return self.time

    assert [sample(Timed(time), 1) for time in (0.0, 0.5, 1.0)] == [[0], [0.5], [1]]
    assert sample.compilations == compilations


def test_slots_set_unset_and_inherited(sample):
    @tack.device_class
    class Base:
        __slots__ = ("offset", "unused")
        get = Line.get

    class Derived(Base):
        __slots__ = ("slope",)

    source = Derived()
    for source.offset, source.slope in (1, 2), (3, 4):
        assert sample(source) == line(source.offset, source.slope)
    assert sample.compilations == 1


def test_named_tuples(sample):
    @tack.device_class
    class Pair(typing.NamedTuple):
        offset: int
        slope: int
        get = Line.get

    class Outer(Holder):
        @tack.func
        def get(self, k):
            return self.value.get(k)

    assert sample(Pair(1, 2)) == line(1, 2)
    assert sample(Outer(Pair(3, 4))) == line(3, 4)


def test_objects_are_never_compared_hashed_or_truth_tested(sample):
    def refuse(*_):
        raise AssertionError

    class Awkward(Line):
        __eq__ = __hash__ = __bool__ = __len__ = __iter__ = refuse

    assert sample(Awkward(1)) == line(1, 2)


def test_classes_of_one_name_stay_apart(sample):
    def make(step):
        STEP = tack.constant(step)

        @tack.device_class
        class Same:
            @tack.func
            def get(self, k):
                return STEP * k

        return Same()

    assert [sample(make(step)) for step in range(4)] == [line(0, step) for step in range(4)]
