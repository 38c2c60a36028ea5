import pytest


@pytest.fixture
def mesh_device(device):
    """The default device of this run: the CPU, or `TACK_TEST_DEVICE`."""
    return device
