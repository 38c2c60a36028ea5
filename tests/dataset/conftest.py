import pytest
from engines import DEVICE

import tack

_DEVICES = ("cpu", "opencl") if DEVICE == "cpu" else (DEVICE,)


@pytest.fixture(params=_DEVICES)
def mesh_device(request):
    """Runs the test with the CPU and with OpenCL as the default, or with `TACK_TEST_DEVICE`."""
    if request.param != DEVICE and not tack.device_count(request.param):
        pytest.skip(f"there is no {request.param} device")
    with tack.device(request.param) as chosen:
        yield chosen
