import pytest
from lag import Lag

from tunekit.testing import ObserverContract


class TestLag(ObserverContract):
    @pytest.fixture
    def observer(self) -> Lag:
        return Lag()
