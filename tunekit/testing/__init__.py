"""Contract tests for plug-ins. They need pytest."""

import pytest

pytest.register_assert_rewrite("tunekit.testing.observers", "tunekit.testing.strategies", "tunekit.testing.tables")

from tunekit.testing.observers import ObserverContract  # noqa: E402
from tunekit.testing.strategies import StrategyContract  # noqa: E402
from tunekit.testing.tables import TableContract  # noqa: E402

__all__ = ["ObserverContract", "StrategyContract", "TableContract"]
