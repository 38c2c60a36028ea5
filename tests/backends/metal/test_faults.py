import pytest
from support.devices.deferred_faults import OnAnyGpu

import tack


class TestOnTheStandIn(OnAnyGpu):
    @pytest.fixture
    def device(self, gpu):
        return tack.get_default_device()
