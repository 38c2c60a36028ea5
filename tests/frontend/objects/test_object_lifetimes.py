"""Objects come and go: compiled code is reused, and holds on to none of them."""

import gc
import weakref

import numpy as np
import pytest

import tack

pytestmark = pytest.mark.usefixtures("engine")

ARRAY_NAMES = ("a", "b", "c", "d", "e")


@tack.device_class
class Group:
    """Five arrays and two numbers."""

    def __init__(self, arrays, gain, shift):
        vars(self).update(zip(ARRAY_NAMES, arrays, strict=True))
        self.gain, self.shift = gain, shift

    @tack.func
    def term(self, k):
        return self.gain * (self.a[k] + 2 * self.b[k] + 3 * self.c[k] + 4 * self.d[k]) + self.shift


class Clock(Group):
    def __init__(self, arrays, gain, shift, n):
        super().__init__(arrays, gain, shift)
        self.n = n


def test_six_objects_with_30_arrays_and_13_numbers_are_rebuilt_each_step():
    @tack.kernel
    def advance(clock, fluid, solid, walls, heat, probes):
        for k in range(clock.n):
            clock.e[k] = fluid.term(k)
            fluid.e[k] = solid.term(k)
            solid.e[k] = walls.term(k)
            walls.e[k] = heat.term(k)
            heat.e[k] = probes.term(k)
            probes.e[k] = clock.term(k)

    generator = np.random.default_rng(0)
    for n in 9, 1, 33, 0, 17, 67:
        data = generator.integers(-9, 9, (6, 5, n)).astype(np.float32)
        gains, shifts = generator.integers(-9, 9, (2, 6, 1))
        parts = [
            ([tack.array(row) for row in data[g]], gains[g, 0] / 2, shifts[g, 0]) for g in range(6)
        ]
        groups = [Clock(*parts[0], n), *[Group(*each) for each in parts[1:]]]
        advance(*groups)

        terms = gains / 2 * np.einsum("gak,a->gk", data, [1, 2, 3, 4, 0]) + shifts
        np.testing.assert_array_equal([g.e.numpy() for g in groups], np.roll(terms, -1, axis=0))
        references = [weakref.ref(each) for each in (*groups, *[a for p in parts for a in p[0]])]
        del groups, parts
        # With no collection: a solver's memory must be free by its next step.
        assert [reference() for reference in references] == [None] * 36
    assert advance._variants.compilations == 1


@pytest.fixture
def read():
    @tack.kernel
    def read(source, out):
        for k in range(len(out)):
            out[k] = source.get(k)

    return read


def short_lived(offset):
    OFFSET = tack.constant(offset)

    @tack.func
    def rule(k):
        return k + OFFSET

    @tack.device_class
    class Inner:
        def __init__(self):
            self.rule = rule

    @tack.device_class
    class Outer:
        def __init__(self):
            self.inner = Inner()

        @staticmethod
        @tack.func
        def once(k):
            return k

        @staticmethod
        @tack.func
        def twice(k):
            return 2 * Outer.once(k)

        @tack.func
        def get(self, k):
            return self.inner.rule(Outer.twice(k))

        @tack.kernel
        def fill(self, out):
            for k in range(len(out)):
                out[k] = self.get(k)

    source = Outer()
    return source, [weakref.ref(each) for each in (source, Outer, Inner, rule, Outer.get)]


def test_compiled_code_keeps_no_class_or_function_alive(read):
    out = tack.empty(3, tack.i32)
    for offset in range(4):
        source, references = short_lived(offset)
        for call in read, type(source).fill:
            out.fill(-1)
            call(source, out)
            assert out.numpy().tolist() == [offset, offset + 2, offset + 4]
        del source, call
        gc.collect()
        assert [reference() for reference in references] == [None] * 5


def test_a_refused_call_keeps_nothing_alive(read):
    source, references = short_lived(0)
    del source.inner.rule
    with pytest.raises(ValueError, match="no attribute 'rule'"):
        read(source, tack.empty(3))
    del source
    gc.collect()
    assert [reference() for reference in references] == [None] * 5
