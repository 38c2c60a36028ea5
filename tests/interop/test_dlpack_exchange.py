"""Kernel arguments that come through DLPack's C exchange, from a library that is not PyTorch."""

import numpy as np
import pytest
from support.dlpack import add
from support.exchange import exchange_type
from support.native_path import go_native, in_python

import tack
from tack.ir.diagnostics import RaceError

pytestmark = pytest.mark.usefixtures("cpu")

Tensor = exchange_type()
READ_ONLY, IS_COPIED = 1, 2  # From dlpack.h.


def numbers(size=6):
    return np.arange(size, dtype=np.float32)


@pytest.fixture(scope="module")
def hot():
    with tack.device("cpu"):
        kernel = tack.kernel(add.__wrapped__)
        return kernel, go_native(kernel, Tensor(numbers()), Tensor(numbers()), 1.0)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [1, 2, 3, 4, 5, 6]),
        ({"strides": None}, [1, 2, 3, 4, 5, 6]),
        ({"byte_offset": 8, "shape": (4,)}, [3, 4, 5, 6]),
        ({"shape": (1,), "strides": (7,)}, [1]),
        ({"shape": (0,), "strides": (7,), "data": 0}, []),
        ({"has_deleter": False}, [1, 2, 3, 4, 5, 6]),
    ],
)
def test_both_paths_take_a_tensor_and_give_it_back(hot, changes, expected):
    for call in (in_python(hot[0]), hot[1]):
        out, x = Tensor(np.zeros(len(expected), np.float32)), Tensor(numbers(), **changes)
        call(out, x, 1.0)
        assert (out.values.tolist(), out.requests, x.requests) == (expected, [], [])
        assert out.exports == len(out.deleted) == 1
        assert len(x.deleted) == changes.get("has_deleter", True)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"flags": READ_ONLY}, ValueError, "'out', which is read-only"),
        ({"flags": IS_COPIED}, ValueError, "'out', which is read-only"),
        ({"version": (2, 0)}, ValueError, "is of DLPack 2.0"),
        ({"strides": (0,)}, ValueError, "it is broadcast"),
        ({"shape": (-1,)}, ValueError, "negative extent"),
        ({"shape": None}, ValueError, "no valid shape"),
        ({"shape": (7,)}, IndexError, "index 6 is outside"),
        ({"data": 0, "byte_offset": 4}, ValueError, "data pointer is null"),
        ({"bits": 128}, TypeError, "dtype float128"),
        ({"lanes": 2}, TypeError, "2 lanes"),
        ({"device_type": 8}, ValueError, "device type 8"),
    ],
)
def test_a_hot_call_refuses_what_a_cold_one_does(hot, changes, error, message):
    for kernel in (tack.kernel(add.__wrapped__), hot[0]):
        out = Tensor(np.zeros(8, np.float32)[:6], **changes)
        with pytest.raises(error, match=message):
            kernel(out, Tensor(numbers()), 1.0)
        assert not out.values.base.any()


def test_each_export_is_given_back_when_a_call_misses_or_fails():
    @tack.kernel
    def gather(out, places):
        for i in range(len(out)):
            out[i] = places[places[i]]

    out, places = Tensor(numbers(2)), Tensor(np.array([1, 0], np.int32))
    call = go_native(gather, out, places)
    places.values[0] = 2
    with pytest.raises(IndexError):
        call(out, places)
    wide = Tensor(np.array([1, 0], np.int64))
    gather(out, wide)
    assert all(each.exports == len(each.deleted) > 0 for each in (out, places, wide))


def test_a_failed_export_is_left_to_dlpack(hot):
    out = Tensor(numbers())
    out.status = -1
    hot[0](out, Tensor(numbers()), 2.0)
    assert (len(out.requests), out.values.tolist()) == (1, [2, 3, 4, 5, 6, 7])


@pytest.mark.parametrize(
    ("versions", "is_used"), [([(1, 9)], True), ([(2, 0)], False), ([(3, 0), (2, 0), (1, 3)], True)]
)
def test_only_a_table_of_a_known_version_is_used(versions, is_used):
    out = exchange_type(versions)(numbers())
    add(out, numbers(), 2.0)
    assert (out.exports, len(out.requests), out.values[0]) == (is_used, not is_used, 2)


def test_a_subclass_with_its_own_dlpack_is_asked():
    class Guarded(Tensor):
        def __dlpack__(self, **options):
            raise BufferError("it is locked")

    with pytest.raises(ValueError, match="'out' will not share its memory: it is locked"):
        add(Guarded(numbers()), numbers(), 1.0)


def test_an_interrupt_inside_the_library_is_not_lost():
    class Slow(Tensor):
        interrupts = 0

        def is_neg(self):
            if self.interrupts:
                self.interrupts -= 1
                raise KeyboardInterrupt
            return False

    kernel, x = tack.kernel(add.__wrapped__), Slow(numbers())
    go_native(kernel, numbers(), x, 1.0)
    x.interrupts = 1
    with pytest.raises(KeyboardInterrupt):
        kernel(numbers(), x, 1.0)


def test_keywords_defaults_and_overlaps(hot):
    default = Tensor(numbers())

    @tack.kernel
    def copy(out, x=default):
        for i in range(len(out)):
            out[i] = x[i]

    out = Tensor(np.zeros(6, np.float32))
    for _ in range(20):
        copy(out)
    assert out.values.tolist() == [0, 1, 2, 3, 4, 5]
    go_native(copy, x=default, out=out)(x=Tensor(numbers() + 1), out=out)
    assert out.values.tolist() == [1, 2, 3, 4, 5, 6]

    memory = numbers(7)
    with pytest.raises(RaceError):
        hot[0](Tensor(memory[1:]), Tensor(memory[:6]), 1.0)
