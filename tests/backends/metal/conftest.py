import sys

import pytest
from support.devices.metal_stand_in.bridge import Bridge
from support.devices.metal_stand_in.compiler import find_clang

import tack
from tack.backends.metal import BACKEND


@pytest.fixture
def install(monkeypatch):
    """Puts a stand-in in pyobjc's place, for the back ends that start afterwards."""

    def install(*version, **properties):
        find_clang()
        bridge = Bridge(*version, **properties)
        for name, module in bridge.modules.items():
            monkeypatch.setitem(sys.modules, name, module)
        return bridge

    return install


@pytest.fixture
def bridge(install):
    bridge = install()
    yield bridge
    assert not bridge.leaked


@pytest.fixture
def gpu(bridge):
    """Runs the test on a new Metal device, and gives the stand-in's MTLDevice."""
    with tack.Device(BACKEND()) as device:
        yield bridge.gpu
        device.synchronize()
