"""A loop's vector is a copy, where NumPy's row would be a view."""

import pytest

import tack

pytestmark = pytest.mark.usefixtures("device")


@tack.kernel
def sets_a_component(a):
    for v in a:
        v.y = 3


@tack.kernel
def adds(a):
    for i, v in enumerate(a):
        if v.x > 0:
            v += i


@tack.kernel
def scales_each(a):
    for i in range(len(a)):
        p, q = a[i], -a[i]
        for v in (p, q):
            v *= 2
        a[i] = p + q


@pytest.mark.parametrize("kernel", [sets_a_component, adds, scales_each])
def test_a_change_that_nothing_reads_is_refused(kernel):
    with pytest.raises(tack.UnsupportedSyntaxError, match="would be lost: 'v' is a copy"):
        kernel(tack.ones(2, tack.vec2))


def test_a_change_that_is_read_is_kept():
    @tack.kernel
    def change(a, out):
        for i, v in enumerate(a):
            v += i
            for _ in range(2):
                v.x *= 2
            out[i] = v
        for i, v in enumerate(a):
            while v.x < 3:
                out[i].y += 1
                v.x += 1

    out = tack.zeros(2, tack.vec2)
    change(tack.ones(2, tack.vec2), out)
    assert out.tolist() == [[4, 3], [8, 4]]
