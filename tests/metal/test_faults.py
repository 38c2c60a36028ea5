import pytest
from deferred_faults import OnAnyGpu

import tack


class TestOnTheStandIn(OnAnyGpu):
    @pytest.fixture
    def device(self, gpu):
        return tack.get_default_device()
