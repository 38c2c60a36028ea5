"""The programs in the pages on arrays, exchange, debugging and workgroups do what the pages say."""

import re
from pathlib import Path

import numpy as np
import pytest

import tack
from tack.runtime.dispatch import is_debugging

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language="python"):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_examples_pass_their_own_assertions(load, device):
    for source in (blocks("arrays.md")[0], blocks("workgroups.md")[1], blocks("exchange.md")[0]):
        assert "\nassert " in source
        load(source, prelude="")


def test_the_debug_example_gives_the_report_shown(load, device):
    before = is_debugging()
    try:
        with pytest.raises(IndexError) as caught:
            load(blocks("debugging.md")[0], prelude="")
    finally:
        tack.set_debug(before)
    report = re.sub(r"\S*generated_\d+\.py", "slope.py", str(caught.value))
    assert f"IndexError: {report}\n" == blocks("debugging.md", "text")[0]


@pytest.mark.workgroups
def test_the_workgroup_example(load, engine):
    host = np.arange(1, 257, dtype=np.float32)
    x = tack.array(host)
    load(blocks("workgroups.md")[0], prelude="").reverse_and_normalize(x)
    np.testing.assert_array_equal(x.numpy(), host[::-1] / 256)


def test_the_readme_example_passes_its_own_assertion(load, device):
    [source] = blocks("../README.md")
    assert load(source, prelude="").counts.min() == 0
