"""One launch that needs a configuration."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import pyopencl as cl

from tunekit.devices import describe
from tunekit.problem.keys import subject_of
from tunekit.problem.problem import Problem
from tunekit.records import Config
from tunekit.rules.fitting import Fitter
from tunekit.runtime.answers import Answer, Origin
from tunekit.runtime.reach import group_word, side_effect

device_info = lru_cache(maxsize=32)(describe)


class Request(Fitter):
    """`program` is the caller's own build, if there is one. `accepts` has the last word on an answer."""

    def __init__(
        self, problem: Problem, queue: cl.CommandQueue, accepts: Callable[[Answer], bool], program: Any = None
    ) -> None:
        device = device_info(queue.device)
        super().__init__(problem, device)
        self.queue, self.accepts, self.program, self.exact = queue, accepts, program, self.subject
        if problem.global_offset is not None and problem.main.offset:
            # Equal slices of one range are filed as one launch.
            whole = subject_of(replace(problem, global_offset=None), device, self.exact.global_size)
            self.subject = replace(whole, id=self.exact.id)
        self.vouched = False
        """Whether the user has declared that every local size gives the same result."""
        self.unstorable = ""
        """Why its winner must stay out of the table, if it must."""

    @property
    def key(self) -> object:
        """Equal for requests that get the same answer."""
        return self.subject.launch, self.subject.operation, *self.subject.sizes.items()

    @cached_property
    def group_word(self) -> str | None:
        """What lets the kernel's result depend on a local size that the tuner chooses."""
        problem = self.problem
        if self.vouched or not problem.main.searched:
            return None
        return group_word(problem.text(self.baseline.params), problem.main.kernel, problem.options)

    @property
    def side_effect(self) -> str | None:
        text, options = self.problem.text(self.baseline.params), self.problem.options
        return next(filter(None, (side_effect(text, stage.kernel, options) for stage in self.problem.stages)), None)

    def answer(self, config: Config, origin: Origin, why: str, **details: Any) -> Answer:
        return Answer(self.subject.kernel, self.subject.global_size, config, origin, why, **details)
