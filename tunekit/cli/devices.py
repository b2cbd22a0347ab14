"""`tunekit devices`."""

import json
from dataclasses import asdict

from tunekit.cli.options import Json


def devices(as_json: Json = False) -> None:
    """List the OpenCL devices, and mark the default one."""
    from tunekit.cli.display import print_rows
    from tunekit.devices import describe, list_devices, select

    default, listed = describe(select()).address, list_devices()
    if as_json:
        print(json.dumps([{**asdict(device), "default": device.address == default} for device in listed], indent=2))
        return
    rows = [
        (d.address + " (default)" * (d.address == default), d.name, d.kind, d.compute_units, d.platform, d.driver)
        for d in listed
    ]
    print_rows(("--device", "Name", "Kind", "Units", "Platform", "Driver"), rows)
