"""Takes from a rewritten winner the rewrites that earn nothing, and measures what each of the others is worth."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from tunekit.records import Config, Trial
from tunekit.search.race import Race
from tunekit.source.rewrites.interface import pins, used, without
from tunekit.space.space import Space

_SHARE_GIVEN_UP = 0.01
"""A simpler configuration wins if it is within this share of the fastest, or within the noise."""


class Simplified(NamedTuple):
    config: Config
    worth: Mapping[str, float]
    """By rewrite: the time without it, over the time with it."""


class Simplifier:
    def __init__(
        self, space: Space, trials: Iterable[Trial], race: Race, affords: Callable[[Config, int], bool]
    ) -> None:
        """`affords` tells whether there is time to compare so many configurations like the one given."""
        self._space, self._race, self._affords = space, race, affords
        self._fastest: dict[Config, Config] = {}
        """For each set of parameters and rewrites, its quickest configuration so far."""
        self._failed: set[Config] = set()
        for trial in sorted(trials, key=lambda trial: trial.score):
            self._fastest.setdefault(Config(trial.config.params), trial.config)
            if not trial.ok:
                self._failed.add(trial.config)

    async def run(self, leader: Config) -> Simplified:
        config = leader
        while config.rewrites:
            lesser = {name: self._ways(config, [name]) for name in used(config.rewrites)}
            plain = self._ways(config, used(config.rewrites))
            field = [leader, config, *plain, *(each for ways in lesser.values() for each in ways)]
            if not self._affords(leader, len(field)):
                break
            times, margin = await self._race.compare(field, _SHARE_GIVEN_UP)
            limit = min(times[leader], times[config]) * margin
            best = {name: min(ways, key=times.__getitem__) for name, ways in lesser.items() if ways}
            idle = sorted((name for name in best if times[best[name]] <= limit), key=lambda name: times[best[name]])
            if tied := [each for each in plain if times[each] <= limit]:
                return Simplified(min(tied, key=times.__getitem__), {})
            if not idle:
                worth = {name: times[each] / times[config] for name, each in best.items()}
                return Simplified(config, {name: value for name, value in worth.items() if value < float("inf")})
            config = await self._without_all(leader, config, idle) or best[self._first_to_go(idle)]
        return Simplified(config, {})

    async def _without_all(self, leader: Config, config: Config, idle: list[str]) -> Config | None:
        """Usually none of them is needed, which spares a round of builds for each."""
        if len(idle) < 2 or not (ways := self._ways(config, idle)) or not self._affords(leader, len(ways) + 1):
            return None
        times, margin = await self._race.compare([leader, *ways], _SHARE_GIVEN_UP)
        best = min(ways, key=times.__getitem__)
        return best if times[best] <= times[leader] * margin else None

    @staticmethod
    def _first_to_go(idle: list[str]) -> str:
        """Constants bring the most conditions with them."""
        return "constants" if "constants" in idle else idle[0]

    def _ways(self, config: Config, names: Iterable[str]) -> list[Config]:
        """The configuration less these rewrites: in its own local size, and in the best one that is known for it."""
        settings = config.rewrites
        for name in names:
            settings = dict(without(settings, name))
        params = config.with_rewrites(settings).params
        known = self._fastest.get(Config(params))
        ways = [Config(params, config.local_size), *([known] if known else [] if pins(settings) else [Config(params)])]
        listed = [way for way, row in zip(ways, self._space.find(ways), strict=True) if row >= 0]
        return [way for way in listed[: 2 if known else 1] if way not in self._failed]
