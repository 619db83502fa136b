"""Whether a snapshot will outlast its container."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from ..protocol import jobs
from . import home, snapshot_folder

_IN_MEMORY = ("tmpfs", "ramfs")
_EMPTY_DIR = "/kubernetes.io~empty-dir/"
_FIX = "set RAYDBG_SNAPSHOTS to a folder on a volume"


class Mount(NamedTuple):
    root: str  # The folder of its file system that is mounted.
    point: str
    kind: str
    source: str


def warning_for(folder: str) -> str:
    """Words to follow "saved a snapshot", if one in this folder may be gone when the user comes for it."""
    if not _is_in_container():
        is_stand_in = folder.startswith(home.temporary() + os.sep)
        return f" in {folder} on {os.uname().nodename}, since the home folder is read-only" if is_stand_in else ""
    try:
        with open("/proc/self/mountinfo", encoding="utf-8", errors="surrogateescape") as file:
            mounts = file.read()
    except OSError:
        return ""
    return judge(os.path.realpath(folder), mounts, is_default=folder == snapshot_folder.default())


def warning_for_chosen_folder() -> str:
    """Ray runs this on the head, for a snapshot that was sent there."""
    return warning_for(snapshot_folder.chosen() or snapshot_folder.default())


def judge(folder: str, mounts: str, *, is_default: bool) -> str:
    """`mounts` is the text of a container's /proc/self/mountinfo."""
    mount = _mount_of(folder, mounts)
    if mount is None or mount.point == "/" or mount.kind in _IN_MEMORY or _EMPTY_DIR in mount.root:
        return f", which will vanish with its pod or container, since {folder} is on no lasting volume; {_FIX}"
    # A home that is a folder of the node's own disk may be the container runtime's scratch space.
    is_nodes_folder = mount.root != "/" and mount.source.startswith("/dev/")
    if is_default and is_nodes_folder and os.path.dirname(folder).startswith(mount.point + os.sep):
        return f", which will vanish with its pod or container unless {mount.point} is a volume; if not, {_FIX}"
    return ""


def _is_in_container() -> bool:
    """Whether this is in a pod, or in a container that ends with the job."""
    launcher = os.getppid() if jobs.TORCHRUN in os.environ else None
    return "KUBERNETES_SERVICE_HOST" in os.environ or 1 in (os.getpid(), launcher)


def _mount_of(folder: str, mounts: str) -> Mount | None:
    found = None
    for line in mounts.splitlines():
        before, _, after = line.partition(" - ")
        mount = Mount(*map(_unescape, [*before.split(" ")[3:5], *after.split(" ")[:2]]))
        is_above = f"{folder}/".startswith(mount.point.rstrip("/") + "/")
        if is_above and (found is None or len(mount.point) >= len(found.point)):
            found = mount
    return found


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda digits: chr(int(digits[1], 8)), field)
