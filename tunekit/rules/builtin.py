"""The rules that come with tunekit."""

from functools import cache
from pathlib import Path

from tunekit.records import DeviceInfo
from tunekit.rules.rules import Rule
from tunekit.targets import target_of


def builtin_rules(device: DeviceInfo) -> tuple[Rule, ...]:
    return _mali_rules() if target_of(device).is_mali else ()


@cache
def _mali_rules() -> tuple[Rule, ...]:
    from tunekit.rules.files import load_rules

    return load_rules(Path(__file__).with_name("mali.toml"))
