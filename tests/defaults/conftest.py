import pytest

import tack
from tack.runtime.dispatch import is_debugging


@pytest.fixture
def debugging():
    before = is_debugging()
    tack.set_debug()
    yield
    tack.set_debug(before)
