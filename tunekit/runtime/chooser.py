"""Decides each new launch: finds its winner, tunes it, or puts tuning off and guesses."""

import threading
import time
import warnings
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from tunekit.errors import DeviceError, TableError, TunekitWarning, TuningError
from tunekit.runtime.advisor import Advisor
from tunekit.runtime.answers import Answer, Origin
from tunekit.runtime.pending import Pending
from tunekit.runtime.request import Request, device_info
from tunekit.search.strategy import Strategy

if TYPE_CHECKING:
    from tunekit.search.loop import Options

REMEMBERED = 4096
"""The most answers that any cache of the tuner holds."""
HOT_LAUNCHES = 1000
"""Past its `max_shapes`, a kernel is tuned only for a shape that has been launched this often."""
_RETRIES = (1, 2, 4, 16, 64, 256, 1024)
_RAPID_RACE = 12


class Chooser:
    def __init__(self, advisor: Advisor, strategy: Strategy | str | None, max_shapes: int, options: "Options") -> None:
        """Without a strategy, nothing is measured."""
        self._advisor, self._strategy, self._max_shapes, self._options = advisor, strategy, max_shapes, options
        self.lock = threading.RLock()
        """Held while choosing, so that threads tune a launch once and their timings do not overlap."""
        self.answers: dict[object, Answer] = {}
        self._pending, self._searches = Pending(), Counter[str]()
        self._background = ThreadPoolExecutor(1, "tunekit-warm-up")
        self._warming: dict[tuple[int, int], Future[None]] = {}

    def warm_up(self, context: cl.Context, device: cl.Device) -> None:
        """Start on what the first search will need."""
        key = context.int_ptr, device.int_ptr
        if self._strategy and key not in self._warming and threading.main_thread().is_alive():
            self._warming[key] = self._background.submit(_warm_up, context, device)

    def choose(self, request: Request, wait_for: Sequence[cl.Event], attempt: int = 0, refusal: str = "") -> Answer:
        """`attempt` counts the earlier answers that put tuning off. `refusal` allows only a stored winner."""
        with self.lock:
            answer = self._advisor.stored(request)
            if answer is None and refusal:
                answer = request.answer(request.baseline, Origin.driver, refusal)
            return self.note(request.key, answer or self._miss(request, wait_for, attempt))

    def note(self, key: object, answer: Answer) -> Answer:
        """Keep the latest answer for each launch. One that was tuned here stays, as it tells what that cost."""
        with self.lock:
            known = self.answers.get(key)
            if not (known and known.origin is Origin.tuned and answer.origin is Origin.stored):
                self.answers[key] = answer
            if len(self.answers) > REMEMBERED:
                del self.answers[next((k for k, a in self.answers.items() if a.origin is not Origin.tuned), key)]
        return answer

    def close(self) -> None:
        self._strategy = None
        self._background.shutdown()

    def _miss(self, request: Request, wait_for: Sequence[cl.Event], attempt: int) -> Answer:
        guess, name = self._advisor.guess, request.subject.kernel
        retry = _RETRIES[attempt] if attempt < len(_RETRIES) else 0
        if self._strategy is None:
            return guess(request, "not in the table, and tuning is off")
        if not threading.main_thread().is_alive():  # No pool of threads can start any more.
            return guess(request, "not tuned, as Python is exiting")
        if word := request.side_effect:
            return guess(request, f"not tuned, as every trial would repeat its {word}")
        if self._searches[name] >= self._max_shapes and not attempt:
            reason = f"not tuned yet, as {self._max_shapes} shapes of this kernel have been (max_shapes)"
            return replace(guess(request, reason), retry=HOT_LAUNCHES)
        if not self._pending.finish(request.queue, wait_for):
            self._searches[name] += not attempt
            return replace(guess(request, "not tuned yet, as the work before it has not finished"), retry=retry)
        began = time.perf_counter()
        self._searches[name] += not attempt
        self.warm_up(request.queue.context, request.queue.device)
        wait(list(self._warming.values()))
        from tunekit.runtime.searching import Inconclusive

        try:
            answer = self._tune(request, self._strategy)
        except Inconclusive:
            reason = "not tuned yet, as it changed nothing or wrote only zeros, so no result could be checked"
            answer = replace(guess(request, reason), retry=retry)
        except (DeviceError, TuningError, cl.Error, MemoryError) as error:
            warnings.warn(f"{name} runs untuned: {error}", TunekitWarning, stacklevel=2)
            answer = guess(request, f"not tuned: {error}")
        return replace(answer, spent_s=time.perf_counter() - began)

    def _tune(self, request: Request, strategy: Strategy | str) -> Answer:
        from tunekit.runtime.searching import run

        options: Any = dict(self._options)
        if str(strategy).lower().endswith("rapid") and device_info(request.queue.device).kind != "cpu":
            options.setdefault("race_launches", _RAPID_RACE)
        result, obstacle = None, request.unstorable
        try:
            result = None if obstacle else run(request, strategy, options)
        except TableError as error:
            obstacle = str(error)
        if result is None:
            warnings.warn(f"{request.subject.kernel} is tuned but not stored: {obstacle}", TunekitWarning, stacklevel=2)
            result = run(request, strategy, options | {"table": None})
        unstored = [f"not stored: {obstacle}"] if obstacle else []
        self._advisor.forget(request.subject)
        # The caller's next launch runs on other data, so a check that showed little is no news to them.
        notes = [note for note in result.notes if "changed no buffer" not in note]
        why = "; ".join([f"the best of {len(result.trials)} configurations", *notes, *unstored])
        times = {"before_ms": result.baseline.time_ms, "after_ms": result.best.time_ms}
        answer = request.answer(result.best.config, Origin.tuned, why, **times)
        if not request.accepts(answer):
            raise TuningError(f"the winner ({answer.config}) cannot be loaded")
        return answer


def _warm_up(context: cl.Context, device: cl.Device) -> None:
    import_module("tunekit.runtime.searching")
    import_module("tunekit.opencl.bench").check_kernels(context, device)
