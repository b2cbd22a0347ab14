"""The contract that every observer keeps."""

import math
from collections.abc import Iterator

import pytest

from tunekit.plugin import Config, DeviceError, DeviceInfo, Observer, Running
from tunekit.records import ERROR, TIME


class ObserverContract:
    """Subclass it, and give the fixture `observer`. Give `observed_device` too, unless any device will do."""

    @pytest.fixture
    def observer(self) -> Observer:
        raise NotImplementedError("give a fixture named observer, which returns a new instance")

    @pytest.fixture
    def observed_device(self) -> DeviceInfo:
        """One that it can observe."""
        return DeviceInfo("any device")

    @pytest.fixture
    def opened(self, observer: Observer, observed_device: DeviceInfo) -> Iterator[Observer]:
        observer.open(observed_device)
        yield observer
        observer.close()

    def test_its_readings_have_units_and_names_that_a_formula_can_use(self, observer: Observer) -> None:
        assert observer.units and all(isinstance(unit, str) for unit in observer.units.values())
        assert all(name.isidentifier() and not name.startswith("best_") for name in observer.units)
        assert observer.units.keys().isdisjoint({TIME, ERROR, "time_ms", "max_error"})

    @pytest.mark.parametrize("config", [Config(), Config({"TILE": 4, "KIND": "tiled"}, (8, 8))])
    def test_each_read_gives_every_reading(self, opened: Observer, config: Config) -> None:
        for _ in range(2):
            readings = opened.read(Running(config, lambda: 0.5))
            assert readings.keys() == opened.units.keys() and all(map(math.isfinite, readings.values()))

    def test_it_serves_one_search_after_another(self, opened: Observer, observed_device: DeviceInfo) -> None:
        opened.close()
        opened.open(observed_device)
        assert opened.read(Running(Config(), lambda: 0.5))

    def test_it_takes_a_strange_device_or_says_why_not(self, observer: Observer) -> None:
        try:
            observer.open(DeviceInfo("no such device", kind="other"))
        except DeviceError as error:
            assert str(error)
        else:
            assert observer.read(Running(Config(), lambda: 0.5)).keys() == observer.units.keys()
            observer.close()
