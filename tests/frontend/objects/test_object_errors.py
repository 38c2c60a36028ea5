"""Each refusal that concerns a device object, with its type and its words."""

import numpy as np
import pytest

import tack
from tack import UnsupportedSyntaxError
from tack.lang.dlpack import dlpack_to_array

pytestmark = pytest.mark.usefixtures("device")


@tack.func
def same(x):
    return x


@tack.device_class
class Empty:
    pass


@tack.device_class
class Thing:
    constant = 2

    def __init__(self):
        self.data, self.n, self.pair = tack.zeros(4), 4, (1, 2)
        self.inner, self.rule = Empty(), same
        self._hidden, self.nothing, self.text, self.items = 1, None, "text", [1, 2]
        self.host = np.zeros(4)

    @property
    def computed(self):
        return 1

    def plain(self):
        return 1

    @staticmethod
    def plain_static():
        return 1

    @classmethod
    @tack.func
    def of_class(cls):
        return 1

    @tack.kernel
    def launch(self):
        for k in range(4):
            self.data[k] = 1

    @tack.func
    def __getitem__(self, k):
        return self.data[k]

    @tack.func
    def peek(self):
        return self._hidden

    @tack.func
    def ping(self):
        return self.pong()

    @tack.func
    def pong(self):
        return self.ping()

    @tack.func
    def itself(self):
        return self


INVISIBLE = "a Thing object has no attribute '{}' that kernel code can see"


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        *[
            (f"out[i] = a.{name}", ValueError, INVISIBLE.format(name))
            for name in ("missing", "_hidden", "text", "computed")
        ],
        ("out[i] = a.nothing", UnsupportedSyntaxError, "must be a number, not None"),
        ("out[i] = a.peek()", ValueError, INVISIBLE.format("_hidden")),
        ("out[i] = a.inner.n", ValueError, "Empty object has no attribute 'n'"),
        ("out[i] = a.plain()", ValueError, "Thing.plain is not a device function"),
        ("out[i] = a.plain_static()", ValueError, "Thing.plain_static is not a device function"),
        ("out[i] = a.of_class()", ValueError, "of_class"),
        ("a.launch()", ValueError, "Thing.launch is not a device function"),
        ("out[i] = a.peek(1)", TypeError, r"peek\(\): too many"),
        ("out[i] = a.ping()", UnsupportedSyntaxError, "'ping' calls itself"),
        ("out[i] = a.itself().n", UnsupportedSyntaxError, "cannot return a Thing object"),
        ("out[i] = a(i)", UnsupportedSyntaxError, "cannot call a Thing object"),
        ("out[i] = a.n(i)", UnsupportedSyntaxError, "cannot call a scalar"),
        ("out[i] = a + 1", UnsupportedSyntaxError, "must be a number, not a Thing object"),
        ("out[i] = a", UnsupportedSyntaxError, "must be a number, not a Thing object"),
        ("out[i] = a.peek", UnsupportedSyntaxError, "must be a number, not a function"),
        ("out[i] = 1 if a else 0", UnsupportedSyntaxError, "must be a number, not a Thing object"),
        ("b = a if i else a.inner", UnsupportedSyntaxError, "cannot choose between a Thing"),
        ("if i: a = a.inner", UnsupportedSyntaxError, "what 'a' names cannot depend on a branch"),
        ("a = 1", UnsupportedSyntaxError, "'a' is a number in one place, and not in another"),
        ("a.n = 1", UnsupportedSyntaxError, "cannot assign to a.n"),
        ("a.constant += 1", UnsupportedSyntaxError, "cannot assign to a.constant"),
        ("a.pair[0] = 1", UnsupportedSyntaxError, r"cannot assign to a.pair\[0\]"),
        ("out[i] = a.pair[i]", UnsupportedSyntaxError, "needs a constant index in range"),
        ("out[i] = a.pair[2]", UnsupportedSyntaxError, "needs a constant index in range"),
        ("t = tack.local_array(tack.f32, a.n)", UnsupportedSyntaxError, "must be known when"),
        ("a[i] = 1", TypeError, "a Thing object has no device method __setitem__"),
        ("a[i] += 1", TypeError, "a Thing object has no device method __setitem__"),
        ("out[i] = a.inner[i]", TypeError, "Empty object has no device method __getitem__"),
        ("out[i] = len(a)", TypeError, "a Thing object has no device method __len__"),
        ("out[i] = a[()]", TypeError, "an object needs at least one index"),
        ("tack.atomic_add(a, i, 1)", TypeError, "updates an array argument, not a Thing object"),
        ("for c in a: pass", TypeError, "cannot loop over a Thing object"),
    ],
)
def test_misuse_in_a_kernel_is_refused_at_its_line(load, statement, error, message):
    module = load(
        f"""
        @tack.kernel
        def misuse(a, out):
            for i in range(len(out)):
                out[i] = 1
                {statement}
        """
    )
    module.same, out = same, tack.zeros(4)
    with pytest.raises(error, match=message) as caught:
        module.misuse(Thing(), out)
    assert f"{module.__file__}:8" in str(caught.value)
    assert out.numpy().tolist() == [0] * 4


@tack.kernel
def visit(a):
    for _ in a:
        pass


@pytest.mark.parametrize(
    "names", [(), "n", ("n",) * 4, ("missing",), ("data",), ("pair",), ("_hidden",), (0,), 3]
)
def test_iteration_needs_one_to_three_scalar_attributes(names):
    class Looped(Thing):
        __tack_iterate__ = names

    with pytest.raises(TypeError, match="a Looped object: it has no valid __tack_iterate__"):
        visit(Looped())


def test_an_instance_number_cannot_switch_a_parallel_loop():
    @tack.kernel
    def switched(a):
        if a.n:
            for k in range(4):
                a.data[k] = 1

    with pytest.raises(UnsupportedSyntaxError, match="parallel loop cannot stand under an `if`"):
        switched(Thing())


def test_an_object_cannot_hold_itself():
    thing = Thing()
    thing.again = thing
    with pytest.raises(ValueError, match=r"'a\.again' holds itself"):
        visit(thing)
    del thing.again
    thing.inner.owners = (thing,)
    with pytest.raises(ValueError, match=r"'a\.inner\.owners.*' holds itself"):
        visit(thing)


def test_objects_nested_beyond_reason_get_a_clear_error():
    outer = Empty()
    for _ in range(5000):
        outer, inner = Empty(), outer
        outer.inner = inner
    with pytest.raises((ValueError, UnsupportedSyntaxError), match="deep"):
        visit(outer)


@pytest.mark.parametrize("name", ["n", "constant"])
def test_an_integer_attribute_must_fit_in_64_bits(name):
    thing = Thing()
    setattr(thing, name, 2**64)
    with pytest.raises(TypeError, match=rf"'a\.{name}' is an integer that does not fit in 64 bits"):
        visit(thing)


def test_a_class_must_be_decorated():
    class Forgotten:
        launch = Thing.launch

    with pytest.raises(TypeError, match=r"'a' cannot be of type Forgotten.*@tack\.device_class"):
        visit(Forgotten())
    with pytest.raises(TypeError, match=r"'self' cannot be of type Forgotten.*@tack\.device_class"):
        Forgotten().launch()
    with pytest.raises(TypeError, match="'a' cannot be of type type"):
        visit(Thing)
    with pytest.raises(TypeError, match=r"@tack\.device_class decorates a class"):
        tack.device_class(same)


def test_a_read_only_array_is_named_by_its_path():
    thing = Thing()
    owner = thing.data
    thing.data = dlpack_to_array(owner, writable=False)
    with pytest.raises(ValueError, match=r"writes to 'self\.data', which is read-only"):
        thing.launch()
