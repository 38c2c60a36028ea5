"""Methods, inheritance, function attributes, nesting and kernels as methods."""

import numpy as np
import pytest
from support.engines import LENGTHS

import tack

pytestmark = pytest.mark.usefixtures("engine")


@pytest.fixture
def read():
    @tack.kernel
    def read(source, out):
        for k in range(len(out)):
            out[k] = source.get(k)

    return read


def run(kernel, *arguments, n=9):
    out = tack.empty(n)
    kernel(*arguments, out)
    return out.numpy().tolist()


K = np.arange(9)


@tack.device_class
class Ramp:
    def __init__(self, height, slope):
        self.height, self.slope = height, slope

    @tack.func
    def get(self, k):
        return k * self.slope + self.height


@tack.device_class
class Shuffled:
    def __init__(self, ids, base):
        self.ids, self.base = tack.array(ids, tack.i32), base

    @tack.func
    def get(self, k):
        return self.base.get(self.ids[k])


# --- Inheritance ---


@tack.device_class
class Spring:
    stiffness, rest = 2.0, 1.0

    @tack.func
    def stretch(self, x):
        return x - self.rest

    @tack.func
    def force(self, x):
        return self.stiffness * self.stretch(x)

    @tack.func
    def get(self, k):
        return self.force(k)


@tack.device_class
class Hardening(Spring):
    stiffness = 3.0

    @tack.func
    def force(self, x):
        return self.stiffness * self.stretch(x) ** 3


def test_subclasses_inherit_and_override_methods_and_constants(read):
    assert run(read, Spring()) == list(2 * (K - 1))
    assert run(read, Hardening()) == list(3 * (K - 1) ** 3)


def test_several_bases_follow_pythons_order_decorated_or_not(read):
    class Longer(Spring):
        stiffness, rest = 100.0, 4.0

    class Mixin:
        @tack.func
        def stretch(self, x):
            return self.rest - x

    class Combined(Mixin, Hardening, Longer):
        pass

    assert run(read, Combined()) == list(3 * (4 - K) ** 3)


def test_a_constant_changed_on_the_base_reaches_the_subclass(read, monkeypatch):
    assert run(read, Hardening()) == list(3 * (K - 1) ** 3)
    monkeypatch.setattr(Spring, "rest", 2.0)
    assert run(read, Hardening()) == list(3 * (K - 2) ** 3)


def test_an_override_calls_the_base_method_by_its_class(read):
    class Damped(Spring):
        @tack.func
        def force(self, x):
            return Spring.force(self, x) / 2

    assert run(read, Damped()) == list(K - 1)


def test_methods_take_keywords_and_defaults_and_return_several_values(read):
    class Split(Ramp):
        @tack.func
        def parts(self, k, by=4):
            return k // by, [k % by, self.slope]

        @tack.func
        def get(self, k):
            whole, rest = self.parts(k)
            _, other = self.parts(by=2, k=k)
            return 100 * whole + 10 * rest.x + other.x * other.y

    assert run(read, Split(0, 3)) == list(100 * (K // 4) + 10 * (K % 4) + K % 2 * 3)


# --- Function attributes ---


@tack.func
def doubled(x):
    return 2 * x


@tack.func
def squared(x):
    return x * x


@tack.device_class
class Applied:
    def __init__(self, rule):
        self.rule = rule

    @tack.func
    def get(self, k):
        return self.rule(k) + 1


def test_a_function_attribute_compiles_once_per_function(read):
    source = Applied(doubled)
    assert run(read, source) == list(2 * K + 1)
    source.rule = squared
    assert run(read, source) == list(K * K + 1)
    assert run(read, Applied(doubled)) == list(2 * K + 1)
    assert read._variants.compilations == 2


def test_a_function_attribute_hides_a_method_and_gets_no_self(read):
    spring = Spring()
    spring.stretch = squared
    assert run(read, spring) == list(2 * K * K)
    assert run(read, Spring()) == list(2 * (K - 1))


def test_a_kernel_calls_the_functions_in_an_attribute_itself():
    @tack.kernel
    def compose(source, out):
        for k in range(len(out)):
            out[k] = source.rule[0](source.rule[1](k))

    assert run(compose, Applied((doubled, squared))) == list(2 * K * K)
    assert run(compose, Applied((squared, doubled))) == list(4 * K * K)


# --- Objects within objects ---


def test_nesting_is_compiled_in_and_values_are_not(read):
    generator = np.random.default_rng(0)
    for n in LENGTHS:
        outer, inner = generator.permutation(n), generator.permutation(n)
        assert run(read, Shuffled(outer, Ramp(n, 5)), n=n) == list(n + 5 * outer)
        twice = Shuffled(outer, Shuffled(inner, Ramp(1, n)))
        assert run(read, twice, n=n) == list(1 + n * inner[outer])
    assert read._variants.compilations == 2


def test_a_class_nests_in_itself_sixty_deep(read):
    source = Ramp(0, 1)
    for _ in range(60):
        source = Shuffled((K + 1) % 9, source)
    assert run(read, source) == list((K + 60) % 9)


def test_a_kernel_reaches_in_and_one_object_may_be_held_twice():
    @tack.device_class
    class Pair:
        def __init__(self, left, right):
            self.left, self.right = left, right

    @tack.kernel
    def reach(pair, out):
        for k in range(len(pair.left.ids)):
            out[k] = pair.left.base.slope * pair.right.get(k) + pair.left.ids[k]

    shared = Ramp(1, 3)
    pair = Pair(Shuffled(K[::-1], shared), shared)
    assert run(reach, pair) == list(3 * (1 + 3 * K) + K[::-1])
    shared.slope = 2
    assert run(reach, pair) == list(2 * (1 + 2 * K) + K[::-1])


# --- Objects as arguments of functions ---


@tack.func
def slope(source, k):
    return source.get(k + 1) - source.get(k)


def test_functions_and_methods_take_objects():
    class Weighted(Shuffled):
        @tack.func
        def blend(self, a, b, k):
            return self.ids[k] * a.get(k) + slope(b, k)

        @tack.func
        def slopes(self, k):
            return slope(self, k) + 10 * slope(self.base, k)

    @tack.kernel
    def combine(weighted, ramp, spring, out):
        for k in range(len(out)):
            out[k] = weighted.blend(ramp, spring, k) + weighted.slopes(k) + slope(ramp, k)

    ids = np.arange(10) ** 2
    blend = ids[:9] * (1 + 4 * K) + 3 * (K**3 - (K - 1) ** 3)
    expected = blend + (7 * np.diff(ids) + 70) + 4
    assert run(combine, Weighted(ids, Ramp(0, 7)), Ramp(1, 4), Hardening()) == list(expected)


def test_stores_and_atomics_reach_an_objects_arrays():
    @tack.func
    def count(tally, k):
        tack.atomic_add(tally.ids, k % 3, 1)
        tally.base.ids[k] = -k

    @tack.kernel
    def count_all(tally):
        for k in range(len(tally.base.ids)):
            count(tally, k)

    tally = Shuffled([0, 0, 0], Shuffled([0] * 67, None))
    count_all(tally)
    assert tally.ids.numpy().tolist() == [23, 22, 22]
    assert tally.base.ids.numpy().tolist() == list(range(0, -67, -1))


def test_a_local_array_goes_down_several_calls_by_reference():
    @tack.func
    def push(stack, value):
        stack[0] += 1
        stack[stack[0]] = value

    @tack.device_class
    class Divisors:
        capacity = 12

        @tack.func
        def offer(self, stack, n, d):
            if n % d == 0 and stack[0] < len(stack) - 1:
                push(stack, d)

    @tack.device_class
    class Search:
        def __init__(self):
            self.rule = Divisors()

        @tack.func
        def collect(self, stack, n):
            stack[0] = 0
            for d in range(1, n + 1):
                self.rule.offer(stack, n, d)

    @tack.kernel
    def weigh(search, out):
        for n in range(len(out)):
            stack = tack.local_array(tack.i32, search.rule.capacity + 1)
            search.collect(stack, n)
            total = 0
            for position in range(1, stack[0] + 1):
                total += position * stack[position]
            out[n] = total

    divisors = [[d for d in range(1, n + 1) if n % d == 0] for n in range(67)]
    expected = [sum(p * d for p, d in enumerate(each, 1)) for each in divisors]
    assert run(weigh, Search(), n=67) == expected


# --- Kernels as methods ---


@tack.device_class
class Canvas:
    def __init__(self, discs, height, width):
        self.discs = tack.array(discs, tack.vec3(tack.f32))
        self.pixels = tack.zeros((height, width), tack.vec2(tack.f32))
        self.height, self.width = height, width

    @staticmethod
    @tack.func
    def gap(p, disc):
        return (p - disc.xy).norm_sqr() - disc.z * disc.z

    @tack.func
    def covers(self, p, d):
        return self.gap(p, self.discs[d]) <= 0.0

    @tack.kernel
    def draw(self, shade=1.0):
        for y, x in tack.ndindex(self.height, self.width):
            centre = tack.vec2(x, y) + 0.5
            for d in range(len(self.discs)):
                if self.covers(centre, d):
                    self.pixels[y, x] = [shade, d]


def drawn(discs, height, width, shade):
    rows, columns = np.mgrid[:height, :width] + 0.5
    image = np.zeros((height, width, 2))
    for d, (x, y, radius) in enumerate(discs):
        image[(columns - x) ** 2 + (rows - y) ** 2 <= radius**2] = shade, d
    return image


def test_a_kernel_method_is_shared_by_the_objects_of_its_class():
    discs = [(4, 3, 2.5), (7, 4, 3), (0, 0, 1)]
    first, second, third = Canvas(discs, 7, 11), Canvas(discs[:2], 9, 5), Canvas(discs, 3, 17)
    first.draw(0.5)
    compilations = Canvas.draw._variants.compilations
    Canvas.draw(second, shade=0.25)
    third.draw()
    np.testing.assert_array_equal(first.pixels.numpy(), drawn(discs, 7, 11, 0.5))
    np.testing.assert_array_equal(second.pixels.numpy(), drawn(discs[:2], 9, 5, 0.25))
    np.testing.assert_array_equal(third.pixels.numpy(), drawn(discs, 3, 17, 1))
    assert Canvas.draw._variants.compilations == compilations
    assert tack.inspect(first.draw, 0.5) == tack.inspect(Canvas.draw, first, 0.5)


def test_an_inherited_kernel_uses_the_subclasss_static_method():
    class Inverted(Canvas):
        @staticmethod
        @tack.func
        def gap(p, disc):
            return -Canvas.gap(p, disc)

    canvas = Inverted([(4, 3, 2)], 7, 9)
    canvas.draw()
    np.testing.assert_array_equal(
        canvas.pixels.numpy()[..., 0], 1 - drawn([(4, 3, 2)], 7, 9, 1)[..., 0]
    )


def test_kernel_methods_run_in_init_and_return_values():
    @tack.device_class
    class Squares:
        def __init__(self, n):
            self.values = tack.empty(n, tack.i32)
            self.fill()
            self.total = self.add_up()

        @tack.kernel
        def fill(self):
            for k in range(len(self.values)):
                self.values[k] = k * k

        @tack.kernel
        def add_up(self) -> int:
            total = 0
            for k in range(len(self.values)):
                total += self.values[k]
            return total

    assert Squares(33).total == sum(k * k for k in range(33))
