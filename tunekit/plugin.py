"""Everything that a strategy, table or observer plug-in needs to import."""

from tunekit.errors import DeviceError, InputError, TableError, TunekitError
from tunekit.measure.observer import Observer, Running
from tunekit.records import Config, DeviceInfo, Entry, Status, Subject, Trial, Value, Winner
from tunekit.search.strategy import Ordered, Prior, Search, Strategy
from tunekit.space.space import Axis, Rows, Space
from tunekit.tables.base import Batch, Table, Where
from tunekit.targets import Target, target_of

__all__ = [
    "Axis",
    "Batch",
    "Config",
    "DeviceError",
    "DeviceInfo",
    "Entry",
    "InputError",
    "Observer",
    "Ordered",
    "Prior",
    "Rows",
    "Running",
    "Search",
    "Space",
    "Status",
    "Strategy",
    "Subject",
    "Table",
    "TableError",
    "Target",
    "Trial",
    "TunekitError",
    "Value",
    "Where",
    "Winner",
    "target_of",
]
