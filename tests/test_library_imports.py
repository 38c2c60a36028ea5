import os
import subprocess
import sys
from pathlib import Path

import pytest

import tack

SCRIPT = """
import sys
import tack

assert not {"tack.algorithms", "tack.arrays", "tack.math", "tack.random"} & sys.modules.keys()
assert {"algorithms", "arrays", "math", "random"} <= set(dir(tack))

@tack.kernel
def limited(values) -> int:
    total = 0
    for k in range(len(values)):
        total += tack.math.clamp(values[k], 0, 3)
    return total

print(limited(tack.arrays.CountingArray(5)), tack.random.__name__)
"""


def test_libraries_load_on_first_use_even_within_a_kernel(tmp_path):
    script = tmp_path / "first_use.py"
    script.write_text(SCRIPT)
    environment = {**os.environ, "PYTHONPATH": str(Path(tack.__file__).parents[1])}
    output = subprocess.check_output([sys.executable, script], env=environment, text=True)
    assert output.split() == ["9", "tack.random"]


def test_a_star_import_leaves_pythons_math_and_random_alone():
    assert not {"math", "random"} & set(tack.__all__)


def test_other_names_are_still_missing():
    with pytest.raises(AttributeError, match="module 'tack' has no attribute 'maths'"):
        _ = tack.maths
