"""The files named `check_*` run in a process that `test_drivers.py` starts with the stand-in."""

import gc

import pytest
from support.devices.level_zero import StandIn

import tack


@pytest.fixture(autouse=True)
def driver():
    """The stand-in, idle at first. No test may break a rule of the API, even in a finalizer."""
    driver = StandIn()
    with tack.device("level_zero"):
        tack.sync()
        breaches = driver.breaches
        yield driver
        driver.is_stalled = driver.is_lost = driver.failing_launches = 0
        gc.collect()
        tack.sync()
    assert driver.breaches == breaches


@pytest.fixture
def small():
    """The device with 64 MiB of memory, with images and without f64."""
    with tack.device("level_zero:1") as device:
        yield device
