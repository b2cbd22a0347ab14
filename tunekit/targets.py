"""Tells which family of processor a device is, in the words of Arm's table keys."""

import re
from dataclasses import dataclass

from tunekit.records import DeviceInfo

_MALI = {
    "midgard": ["t600", "t700", "t800"],
    "bifrost": ["g71", "g72", "g51", "g51big", "g51lit", "g31", "g76", "g52", "g52lit"],
    "valhall": ["g77", "g57", "g78", "g68", "g78ae", "g710", "g610", "g510", "g310", "g715", "g615"],
    "5th Gen": ["g720", "g620", "g1"],
}
_OTHERS = {
    "nvidia": r"nvidia|geforce|tesla|quadro",
    "amd": r"\bamd\b|advanced micro|radeon|^gfx\d",
    "intel": r"intel",
    "adreno": r"adreno|qualcomm",
    "apple": r"apple",
}
_CPU_NAMES = r"\bcpu\b|processor|pthread|llvmpipe|epyc|xeon|ryzen|core\(tm\)"


@dataclass(frozen=True)
class Target:
    """`model` is a Mali model such as `g76` where Arm's library knows it, and otherwise the architecture."""

    architecture: str
    """`midgard`, `bifrost`, `valhall`, `5th Gen`, `nvidia`, `amd`, `intel`, `adreno`, `apple`, `cpu` or `unknown`."""
    model: str

    @property
    def is_mali(self) -> bool:
        return self.architecture in _MALI


def target_of(device: DeviceInfo | str) -> Target:
    """The target of a device, or of a device's name."""
    device = DeviceInfo(device) if isinstance(device, str) else device
    if mali := re.search(r"(?:Mali|Immortalis)-(([A-Za-z]+\d*)\w*)", device.name):
        for model in (mali[1].lower(), mali[2].lower()):
            for architecture, models in _MALI.items():
                if model in models:
                    return Target(architecture, model)
        family = "midgard" if mali[2].startswith("T") else "5th Gen"
    elif _is_cpu(device):
        family = "cpu"
    else:
        words = f"{device.name} {device.vendor}"
        family = next((name for name, pattern in _OTHERS.items() if re.search(pattern, words, re.I)), "unknown")
    return Target(family, family)


def _is_cpu(device: DeviceInfo) -> bool:
    """The name counts only where no driver has told the kind: Mesa names a built-in GPU after its processor."""
    if device.kind == "cpu" or device.platform:
        return device.kind == "cpu"
    return bool(re.search(_CPU_NAMES, device.name, re.I)) and "radeonsi" not in device.name
