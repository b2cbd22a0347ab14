"""Starts the worker process and the parser in the background, before a launch needs them."""

import threading
from importlib import import_module

import pyopencl as cl

from tunekit.records import DeviceInfo
from tunekit.runtime.request import device_info


class WarmUp:
    def __init__(self) -> None:
        self._threads: dict[int, threading.Thread] = {}

    def start(self, device: cl.Device) -> None:
        if device.int_ptr not in self._threads and threading.main_thread().is_alive():
            thread = threading.Thread(target=_start, args=[device_info(device)], name="tunekit-warm-up")
            thread.start()
            self._threads[device.int_ptr] = thread

    def wait(self) -> None:
        """Until the workers have been started, so that a search takes one of them and starts no other."""
        for thread in list(self._threads.values()):
            thread.join()


def _start(device: DeviceInfo) -> None:
    from tunekit.measure.process import Worker, can_reach
    from tunekit.source.isolation import start_parser

    if can_reach(device):
        Worker.start_early(device.selector)
    start_parser()
    import_module("tunekit.runtime.trials")
