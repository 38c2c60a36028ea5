import numpy as np
import pytest

import tack
from tack.arrays import ConstantArray, CountingArray, ExtractComponent, Permutation, Strided, View

BASE = CountingArray(8)


def test_ids_are_integer_scalars():
    types = (tack.f32, tack.f16, tack.bool, tack.c64, tack.vec2(tack.i32))
    stored = [tack.empty(n, type, device="cpu") for type in types for n in (0, 2)]
    for ids in [*stored, [0.0], [True], np.ones(2, bool), [[0, 1]], CountingArray(2, 0.0)]:
        with pytest.raises(TypeError, match="ids must be integers"):
            Permutation(ids, BASE)
    assert Permutation([], BASE).size == 0


@pytest.mark.parametrize(
    "make",
    [
        CountingArray,
        lambda k: ConstantArray(1, k),
        lambda k: View(BASE, k, 1),
        lambda k: View(BASE, 0, k),
        lambda k: Strided(BASE, k),
        lambda k: Strided(BASE, 1, k),
        lambda k: Strided(BASE, 1, 0, k),
        lambda k: ExtractComponent(tack.zeros(1, tack.vec3), k),
    ],
)
def test_a_position_is_an_integer_of_any_kind(make):
    assert make(np.uint8(2)).size == make(2).size
    for real in (2.0, np.float32(2)):
        with pytest.raises(TypeError, match="integer"):
            make(real)
