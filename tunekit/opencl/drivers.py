"""Makes the driver of the `cpu` extra visible, and says how to get a driver where there is none."""

import os
import site
import sys

from tunekit.errors import how_to_install

_LIBRARY = ("Library", "bin", "intelocl64.dll") if sys.platform == "win32" else ("lib", "libintelocl.so")


def register_cpu_runtime() -> None:
    """Intel's wheel has a wrong path in its `.icd` file, so its library is named to the loader directly.

    This must come before the process first asks for platforms. It runs on import, so it does without pathlib.
    """
    named = [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if name]
    if any(name.endswith(_LIBRARY[-1]) for name in named):
        return
    for prefix in (sys.prefix, site.getuserbase()):
        if os.path.exists(library := os.path.join(prefix, *_LIBRARY)):  # noqa: PTH110, PTH118
            os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join([*named, library])
            return


def cpu_extra_has_build() -> bool:
    import platform

    return (sys.platform, platform.machine()) in (("linux", "x86_64"), ("win32", "AMD64"))


def no_driver_message() -> str:
    if cpu_extra_has_build():
        return f"no OpenCL device was found; install your GPU's driver, or {how_to_install('cpu')}"
    return "no OpenCL device was found; install your GPU's driver, or the package pocl-opencl-icd for the CPU"
