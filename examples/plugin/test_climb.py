import pytest
from climb import Climb

from tunekit.testing import StrategyContract


class TestClimb(StrategyContract):
    @pytest.fixture
    def strategy(self) -> Climb:
        return Climb()
