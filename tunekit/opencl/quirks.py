"""Every place where one vendor's driver is treated apart from the others, each with its evidence.

`platform` is always a platform's name. Importing this does not load pyopencl.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

MOST_LOOP_STEPS = 1 << 15
"""For a loop in tunekit's own kernels. llvmpipe 22.3 silently leaves any loop after 65,535 steps."""
_MOST_NVIDIA_LOCAL_BYTES = 256 << 10
"""More than any of its GPUs has for one work-group."""


def understates_group_limit(device: Any) -> bool:
    """NVIDIA's driver 580 gives 256 as the limit of kernels that launch, and are often fastest, with 1024.
    Rusticl 22.3 gives 32 for kernels that run with 1024.
    """
    return _is_nvidia(device.platform.name) or _is_first_rusticl(device.platform.name, device.driver_version)


def declared_local_memory(device: Any, reported_bytes: int) -> int:
    """Rusticl 22.3 reports 8,192 bytes for a kernel that declares 4,096, and runs one for which it reports 65,536."""
    return reported_bytes // 2 if _is_first_rusticl(device.platform.name, device.driver_version) else reported_bytes


def bounds_check_options(platform: str, driver: str, options: Sequence[str]) -> tuple[str, ...]:
    """Rusticl 22.3 accepts OpenCL C 2.0 without having its generic address space, and dies with SIGSEGV when such a
    pointer is made from an integer. As 3.0, the same source gets private pointers, or else does not build.
    """
    lacks_generic = _is_first_rusticl(platform, driver)
    return tuple(option.replace("-cl-std=CL2.0", "-cl-std=CL3.0") if lacks_generic else option for option in options)


def local_memory_to_try(platform: str, reported_bytes: int) -> int:
    """NVIDIA's driver 580 reports 48 KiB on an H100, but runs kernels that declare 220 KiB. It refuses what it
    cannot run, as it does arguments of local memory beyond the reported size.
    """
    return max(reported_bytes, _MOST_NVIDIA_LOCAL_BYTES) if _is_nvidia(platform) else reported_bytes


def pci_address(device: Any) -> tuple[int, int, int] | None:
    """pyopencl can ask for it only through NVIDIA's extension. Old drivers lack the domain, which is then 0."""
    if "cl_nv_device_attribute_query" not in device.extensions:
        return None
    address = None
    with suppress(Exception):  # pyopencl's own error, which this module cannot name.
        address = 0, device.pci_bus_id_nv, device.pci_slot_id_nv
        address = device.pci_domain_id_nv, *address[1:]
    return address


def opens_contexts_in_turn(platform: str) -> bool:
    """Sixteen processes that open NVIDIA contexts together are all ready only when the last one is."""
    return _is_nvidia(platform)


def chokes_on_argument_info(build_log: str) -> bool:
    """With `-cl-kernel-arg-info`, NVIDIA's compiler writes PTX that it cannot read for a kernel without arguments."""
    return "Parsing error" in build_log


def compiles_late(platform: str) -> bool:
    """PoCL 3.1 compiles again at the first launch of each local size, and once more when asked for a binary."""
    return "Portable" in platform


def compiles_inside_launch(device_name: str) -> bool:
    """Rusticl 25 on llvmpipe compiles within a first launch's profiled time, which reads 94 ms for a kernel of 2.3."""
    return is_software_renderer(device_name)


def is_software_renderer(device_name: str) -> bool:
    """Mesa's llvmpipe runs kernels on the CPU as if they were shaders, and so is the last choice among CPU drivers."""
    return device_name.startswith("llvmpipe")


def may_drive_display(device: Any) -> bool:
    """Of a GPU. NVIDIA's extension tells whether a watchdog limits its kernels. AMD's Instinct and Intel's data-centre
    cards have no display, and any other GPU may have one.
    """
    if "cl_nv_device_attribute_query" in device.extensions:
        with suppress(Exception):  # pyopencl's own error, which this module cannot name.
            return bool(device.kernel_exec_timeout_nv)
    return not (is_simulator(device.name) or re.search(r"gfx9(08|0a|4\d|50)\b|Instinct|Data Center", device.name))


def is_simulator(device_name: str) -> bool:
    """Oclgrind calls itself a GPU, but interprets each instruction."""
    return "Oclgrind" in device_name


def searchable_name(platform: str) -> str:
    """In lower case, with the name that users know it by: PoCL's own never says `pocl`."""
    return f"pocl {platform.lower()}" if compiles_late(platform) else platform.lower()


def private_bytes_per_group(device_kind: str) -> float:
    """The private memory that one work-group is sure to survive.

    PoCL 3.1 keeps a whole group's private arrays on one thread's stack, and dies with SIGSEGV when they outgrow it.
    A GPU's driver refuses such a launch instead.
    """
    return 256 << 10 if device_kind == "cpu" else float("inf")


def _is_first_rusticl(platform: str, driver: str) -> bool:
    return platform == "rusticl" and driver.startswith("22.")


def _is_nvidia(platform: str) -> bool:
    return "NVIDIA" in platform


def local_size_keeps_bits(device_kind: str) -> bool:
    """A CPU driver runs some work-items in vectors and the rest alone, and the two may round differently."""
    return device_kind != "cpu"
