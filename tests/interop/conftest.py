import os

import pytest

import tack

# JAX would otherwise take most of the GPU's memory when it starts.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture
def cpu():
    with tack.device("cpu") as device:
        yield device
