"""Lists, describes and selects OpenCL devices."""

import os
from contextlib import suppress

import pyopencl as cl

from tunekit.errors import DeviceError
from tunekit.opencl import quirks
from tunekit.opencl.drivers import no_driver_message
from tunekit.records import DeviceInfo


def list_devices() -> list[DeviceInfo]:
    """Every OpenCL device on this machine."""
    return [describe(device) for device in _all().values()]


def describe(device: cl.Device) -> DeviceInfo:
    major = int(device.version.split()[1].split(".")[0])
    non_uniform = major == 2 or "cl_arm_non_uniform_work_group_size" in device.extensions
    if major >= 3:
        with suppress(cl.Error):
            non_uniform |= bool(device.get_info(cl.device_info.NON_UNIFORM_WORK_GROUP_SUPPORT))
    return DeviceInfo(
        name=device.name.strip(),
        kind=_kind(device),
        vendor=device.vendor.strip(),
        platform=device.platform.name.strip(),
        driver=device.driver_version.strip(),
        compute_units=device.max_compute_units,
        max_work_group_size=device.max_work_group_size,
        max_work_item_sizes=tuple(device.max_work_item_sizes),
        local_mem_bytes=device.local_mem_size,
        non_uniform=non_uniform,
        fp16="cl_khr_fp16" in device.extensions.split(),
        address=next((address for address, known in _all().items() if known == device), ""),
        pci_address=quirks.pci_address(device),
        may_drive_display=_kind(device) == "gpu" and quirks.may_drive_display(device),
        declarable_local_bytes=quirks.local_memory_to_try(device.platform.name, device.local_mem_size),
    )


def select(wanted: str = "") -> cl.Device:
    """The device with this address, kind or part of a name; by default PYOPENCL_CTX's, or else the best one."""
    devices = _all()
    if not devices:
        raise DeviceError(no_driver_message())
    listed = "; ".join(f"{address} {device.name.strip()}" for address, device in devices.items())
    if not wanted and (context := os.environ.get("PYOPENCL_CTX")):
        try:
            return cl.choose_devices(interactive=False, answers=context.split(":"))[0]
        except (cl.Error, RuntimeError, IndexError):
            raise DeviceError(f"PYOPENCL_CTX={context!r} matches no device; there are: {listed}") from None
    matches = [device for address, device in devices.items() if _matches(_plain(wanted), address, device)]
    if not matches:
        raise DeviceError(f"no device matches {wanted!r}; there are: {listed}")
    return max(matches, key=_merit)


def open_context(device: cl.Device) -> cl.Context:
    try:
        return cl.Context([device])
    except cl.Error as error:
        raise DeviceError(f"cannot open {device.name}: {error}") from None


def _all() -> dict[str, cl.Device]:
    devices: dict[str, cl.Device] = {}
    with suppress(cl.Error):  # The loader reports "no platform" as an error, as a platform does "no device".
        for p, platform in enumerate(cl.get_platforms()):
            with suppress(cl.Error):
                found = enumerate(platform.get_devices())  # Two .icd files can name one driver.
                devices |= {f"{p}:{d}": device for d, device in found if device not in devices.values()}
    return devices


def _kind(device: cl.Device) -> str:
    return "gpu" if device.type & cl.device_type.GPU else "cpu" if device.type & cl.device_type.CPU else "other"


def _matches(wanted: str, address: str, device: cl.Device) -> bool:
    if wanted in ("gpu", "cpu"):
        return _kind(device) == wanted
    names = [_plain(quirks.searchable_name(device.platform.name)), _plain(device.name)]
    if ":" in wanted and wanted in names[1] and not wanted.replace(":", "").isdigit():  # gfx90a:sramecc+:xnack-
        return True
    if ":" in wanted or (wanted.isdigit() and len(wanted) == 1):
        parts = zip(map(str.strip, wanted.split(":", 1)), address.split(":"), names, strict=False)
        return all(part == index if part.isdigit() else part in name for part, index, name in parts)
    return any(wanted in name for name in names)


def _plain(name: str) -> str:
    """Some drivers pad a name with spaces, around it or inside it."""
    return " ".join(name.lower().split())


def _merit(device: cl.Device) -> tuple[bool, ...]:
    """A GPU, and one with its own memory; a driver that does not compile again for each local size."""
    real, gpu = not quirks.is_simulator(device.name), _kind(device) == "gpu"
    own_memory, is_renderer = gpu and not device.host_unified_memory, quirks.is_software_renderer(device.name)
    return real, not is_renderer, gpu, own_memory, not quirks.compiles_late(device.platform.name)
