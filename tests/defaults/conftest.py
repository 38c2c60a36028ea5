import pytest

import tack
from tack.runtime.devices import is_debugging


@pytest.fixture
def debugging():
    before = is_debugging()
    tack.set_debug()
    yield
    tack.set_debug(before)
