"""Tells whether other machines may share a file, and whether its locks reach them."""

import os
import re
import sys
from enum import Enum, auto
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_NETWORK = re.compile(
    r"nfs\d?|cifs|smb\w*|afs|afpfs|webdav|9p|virtiofs|vboxsf|lustre|gpfs|beegfs|ceph|panfs|wekafs|pvfs2|gfs2|ocfs2|dvs"
    r"|fuse\.(sshfs|glusterfs|ceph(-fuse)?|juicefs|quobyte|mfs|rclone|s3fs|gcsfuse|vmhgfs-fuse)"
)
_LOCAL_LOCKS = frozenset(
    {"nolock", "nolocks", "locallocks", "local_lock=all", "local_lock=posix", "nobrl", "localflock", "noflock"}
)
_WINDOWS_REMOTE_DRIVE = 4


class Sharing(Enum):
    local = auto()
    network = auto()
    network_without_locks = auto()


class Mount(NamedTuple):
    folder: str
    kind: str
    options: list[str]


def sharing_of(path: Path) -> Sharing:
    """The file need not exist."""
    real = Path(os.path.realpath(path))
    if sys.platform == "win32":
        import ctypes

        is_remote = ctypes.windll.kernel32.GetDriveTypeW(real.anchor) == _WINDOWS_REMOTE_DRIVE
        return Sharing.network if is_remote else Sharing.local
    # Of two mounts on one folder, the later hides the earlier.
    holding = [mount for mount in reversed(mounts()) if PurePosixPath(real).is_relative_to(mount.folder)]
    mount = max(holding, key=lambda each: len(each.folder), default=None)
    if mount is None or not _NETWORK.fullmatch(mount.kind):
        return Sharing.local
    has_locks = _LOCAL_LOCKS.isdisjoint(mount.options) and mount.kind != "fuse.sshfs"
    return Sharing.network if has_locks else Sharing.network_without_locks


def mounts() -> list[Mount]:
    """Empty where the system does not tell."""
    try:
        if sys.platform == "linux":
            return read_linux(os.fsdecode(Path("/proc/self/mounts").read_bytes()))
        return read_bsd(_mount_listing())
    except OSError:
        return []


def read_linux(text: str) -> list[Mount]:
    rows = (line.split(" ") for line in text.split("\n") if line)
    return [
        Mount(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), folder), kind, options.split(","))
        for _, folder, kind, options, *_ in rows
    ]


def read_bsd(text: str) -> list[Mount]:
    rows = re.findall(r"^.*? on (/.*) \((\w+)(.*)\)$", text, re.MULTILINE)
    return [Mount(folder, kind, options.split(", ")[1:]) for folder, kind, options in rows]


@cache
def _mount_listing() -> str:
    import subprocess

    return os.fsdecode(subprocess.run(["/sbin/mount"], capture_output=True, check=False).stdout)
