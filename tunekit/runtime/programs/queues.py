"""A stand-in for pyopencl's `CommandQueue`, whose queues keep the times of their commands.

The class ignores a new `__init__`, and a subclass would not count the queues that exist already as its instances.
"""

from typing import Any

import pyopencl as cl

_REAL: Any = cl.CommandQueue
_PROFILING, _PROPERTIES = cl.command_queue_properties.PROFILING_ENABLE, cl.queue_properties.PROPERTIES


def _with_profiling(context: Any, device: Any = None, properties: Any = 0) -> tuple[Any, Any, Any]:
    if properties is None or isinstance(properties, int):
        return context, device, (properties or 0) | _PROFILING
    pairs = dict(zip(properties[::2], properties[1::2], strict=False))  # OpenCL 2.0's list of keys and values.
    pairs[_PROPERTIES] = pairs.get(_PROPERTIES, 0) | _PROFILING
    return context, device, [item for pair in pairs.items() for item in pair]


class _ProfiledBase(_REAL):  # type: ignore[misc]
    """What a program's own subclass derives from."""

    def __init__(self, *args: Any, **options: Any) -> None:
        _REAL.__init__(self, *_with_profiling(*args, **options))


class _StandIn(type):
    def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> Any:
        if not bases:
            return super().__new__(cls, name, bases, namespace)
        return type(_REAL)(name, tuple(_ProfiledBase if isinstance(base, cls) else base for base in bases), namespace)

    def __call__(cls, *args: Any, **options: Any) -> Any:
        return _REAL(*_with_profiling(*args, **options))

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _REAL)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is cls or issubclass(subclass, _REAL)

    def __getattr__(cls, name: str) -> Any:
        return getattr(_REAL, name)

    def __setattr__(cls, name: str, value: Any) -> None:
        setattr(_REAL, name, value)


class CommandQueue(metaclass=_StandIn):
    __init__ = _ProfiledBase.__init__
