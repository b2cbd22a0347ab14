"""Everything that a strategy or table plug-in needs to import."""

from tunekit.errors import InputError, TableError, TunekitError
from tunekit.heuristics.targets import Target, target_of
from tunekit.records import Config, DeviceInfo, Entry, Status, Subject, Trial, Value, Winner
from tunekit.space import Axis, Rows, Space
from tunekit.strategy import Ordered, Prior, Search, Strategy
from tunekit.tables.base import Batch, Table, Where

__all__ = [
    "Axis",
    "Batch",
    "Config",
    "DeviceInfo",
    "Entry",
    "InputError",
    "Ordered",
    "Prior",
    "Rows",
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
