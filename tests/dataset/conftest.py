import pytest

import tack


@pytest.fixture
def mesh_device(device):
    """The default device of this run: the CPU, or `TACK_TEST_DEVICE`."""
    return device


@pytest.fixture
def on_host():
    with tack.device("cpu"):
        yield
