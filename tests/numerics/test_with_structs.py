import numpy as np
import pytest

import tack

pytestmark = pytest.mark.usefixtures("device")

RECORDS = np.array([(1, 2), (3, 4)], [("mass", "f4"), ("count", "i4")])


def test_map_takes_numpys_records():
    @tack.func
    def weight(record):
        return record.mass * record.count

    assert tack.map(weight, RECORDS[::-1]).tolist() == [12, 2]


def test_an_operator_refuses_structs():
    with pytest.raises(TypeError, match="an operator takes numbers, vectors or matrices"):
        tack.array(RECORDS) + 1
