"""Globals and closures as hidden arguments, against the same arithmetic in Python."""

import gc
import types
import weakref

import numpy as np
import pytest
from support.engines import DEVICE
from support.native_path import go_native, in_python

import tack

pytestmark = pytest.mark.usefixtures("device")

EVERY_PLACE = """
    import types
    settings = types.ModuleType("settings")
    settings.DT, t, n, gravity = 0.5, 1.0, 3, [0.0, 2.0]
    plain, table = types.SimpleNamespace(k=4), {"a": {"b": 5}, "a.b": 0}
    out = tack.zeros(4)

    @tack.func
    def now(i):
        return t + len(out) * i

    @tack.kernel
    def kernel():
        for i in range(n):
            out[i] = now(i) + settings.DT + gravity.y + plain.k + table["a"]["b"] + table["a.b"]
"""
READS_ONE = """
    @tack.kernel
    def kernel(out):
        for i in range(len(out)):
            out[i] = {}
"""


def fastest(kernel, *args):
    """The kernel, made to fail off the native path where the device has one."""
    return go_native(kernel, *args) if DEVICE in ("cpu", "cuda") else kernel


@pytest.mark.parametrize("path", [in_python, fastest])
def test_every_change_takes_effect_and_compiles_nothing(load, path):
    m = load(EVERY_PLACE)
    call = path(m.kernel)
    for step in range(5):
        m.t += 0.25
        m.settings.DT, m.n, m.out = step / 2, step, tack.zeros(4 + step)
        m.gravity[1] = -float(step)
        m.plain, m.table = types.SimpleNamespace(k=step), {"a": {"b": 7 * step}, "a.b": 100}
        call()
        rest = m.t + m.settings.DT - step + step + 7 * step + 100
        assert m.out.numpy().tolist() == [rest + (4 + step) * i for i in range(step)] + [0] * 4
    assert m.kernel._variants.compilations == 1


def test_closures_of_one_text_keep_their_own_values():
    def adding(amount):
        @tack.func
        def add(x):
            return x + amount

        return add

    first, second, amount = adding(1), adding(10), 100

    @tack.kernel
    def kernel(out):
        for i in range(len(out)):
            out[i] = first(0) + 2 * second(0) + amount

    out = tack.zeros(1, tack.i32)
    call = fastest(kernel, out)
    amount = 200
    call(out)
    assert out[0] == 221
    first = second  # Now two names share one hidden argument.
    kernel(out)
    assert out[0] == 230
    first = adding(3)
    kernel(out)
    assert out[0] == 223


def test_a_name_may_change_its_kind_at_any_call(load):
    m, out = load(READS_ONE.format("-1 if x is None else x * 2")), tack.zeros(1)
    for value in (3, 2.5, None, tack.constant(4), np.int8(5), 2**33, 3):
        m.x = value
        for _ in range(10):
            m.kernel(out)
            assert out[0] == (-1 if value is None else 2 * value)
    del m.x
    with pytest.raises(NameError, match=r"\.py:7: name 'x' is not defined"):
        m.kernel(out)


@pytest.mark.parametrize(
    ("read", "value", "error", "message"),
    [
        ("x", 2**70, TypeError, "'x' is an integer that does not fit"),
        ("x[0]", [1, "2"], TypeError, r"'x\[1\]' cannot be of type str"),
        ("x[0]", [0.0] * 300, ValueError, "'x' has more than the limit of 256"),
        ("x[0]", np.array(["a"]), TypeError, "'x' has dtype"),
        ("x", {1}, NameError, "cannot read 'x', a Python set"),
        ("x['b']", {"a": 1}, NameError, r"name 'x\['b'\]' is not defined"),
        ("x[i]", {0: 1}, tack.UnsupportedSyntaxError, "the dict 'x' can only be read by a key"),
        ("x.b", types.SimpleNamespace(), NameError, "name 'x.b' is not defined"),
        ("0; t = tack.local_array(tack.f32, x)", 4, tack.UnsupportedSyntaxError, "(?s).*x = tack"),
        ("[k for k in range(x)].sum()", 4, tack.UnsupportedSyntaxError, "(?s).*x = tack.constant"),
    ],
)
def test_a_name_that_cannot_serve_is_refused_at_its_line(load, read, value, error, message):
    m = load(READS_ONE.format(read))
    m.x = value
    with pytest.raises(error, match=message) as caught:
        m.kernel(tack.zeros(1))
    assert ".py:7: " in str(caught.value)


def test_what_cannot_be_passed_is_harmless_where_it_is_switched_off(load):
    m, out = load(READS_ONE.format("x[0] if out.ndim == 2 else y")), tack.zeros(1)
    m.x, m.y = [1.0, tack.zeros(2), "text"], 5
    for _ in range(10):
        m.kernel(out)
    assert out[0] == 5


def test_an_outer_array_decides_the_precision_and_the_device():
    third = np.zeros(1)

    @tack.kernel
    def kernel(n):
        for i in range(1):
            third[i] = 1 / n

    kernel(3)
    assert third[0] == 1 / 3


def test_an_outer_array_is_checked_as_an_argument_is():
    source = tack.ones(9, device="cpu")

    @tack.kernel
    def shift(out):
        for i in range(8):
            out[i] = source[i + 1]

    out = tack.zeros(9, device="cpu")
    for _ in range(10):
        shift(out)
    source = out
    with pytest.raises(RuntimeError, match="a race on"):
        shift(out)
    source = tack.ones(8, device="cpu")
    with pytest.raises(IndexError, match="source"):
        shift(out)


def test_an_outer_object_brings_the_names_that_its_methods_read():
    @tack.device_class
    class Scaler:
        def __init__(self, by):
            self.by = by

        @tack.func
        def apply(self, x):
            return x * self.by + offset

    scaler, offset = Scaler(2), 1

    @tack.kernel
    def kernel(out):
        for i in range(len(out)):
            out[i] = scaler.apply(i)

    out = tack.zeros(3, tack.i32)
    call = fastest(kernel, out)
    scaler, offset = Scaler(5), 7
    call(out)
    assert out.numpy().tolist() == [7, 12, 17]


def test_a_graph_keeps_the_recorded_values_and_code_holds_none(load):
    m, out = load(READS_ONE.format("x + y[0]")), tack.zeros(1)
    m.x, m.y = 12345.0, tack.ones(1)
    code = tack.inspect(m.kernel, out, mode="ir")
    with tack.Graph() as graph:
        m.kernel(out)
    m.x, m.y = 0.0, tack.zeros(1)
    graph.launch()
    assert out[0] == 12346
    assert tack.inspect(m.kernel, out, mode="ir") == code


def test_a_kernel_keeps_no_outer_array_alive(load):
    m, out = load(READS_ONE.format("holder.x[0]")), tack.zeros(1)
    m.holder = types.SimpleNamespace(x=tack.ones(1))
    fastest(m.kernel, out)(out)
    tack.sync()
    array, m.holder = weakref.ref(m.holder.x), None
    gc.collect()
    assert array() is None


def test_a_property_is_read_at_each_call(load):
    m, out = load(READS_ONE.format("clock.now")), tack.zeros(1)
    m.clock = type("Clock", (), {"now": property(lambda _: step * 0.5)})()
    for step in range(12):
        m.kernel(out)
        assert out[0] == step * 0.5


def test_structs_and_their_arrays_are_outer_values_too():
    @tack.struct
    class Body:
        mass: tack.f32

    bodies, sun = tack.zeros(2, Body), Body(1.0)

    @tack.kernel
    def kernel():
        for i in range(len(bodies)):
            bodies[i].mass = sun.mass * i

    call = fastest(kernel)
    sun = Body(3.0)
    call()
    assert bodies.mass.numpy().tolist() == [0, 3]


def test_a_complex_number_stays_on_the_native_path(load):
    m, out = load(READS_ONE.format("c.real + 10 * c.imag")), tack.zeros(1)
    m.c = 1j
    call = fastest(m.kernel, out)
    m.c = 2 + 3j
    call(out)
    assert out[0] == 32
