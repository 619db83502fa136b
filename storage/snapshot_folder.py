"""The folders that hold snapshots: the files' names, listing them, and keeping to the quota. Nothing is locked."""

from __future__ import annotations

import contextlib
import os
import re
import time
from _blake2 import blake2b
from typing import NamedTuple

from ..common import limits
from ..common.formats import switch_or_folder
from ..protocol.features import snapshots
from ..protocol.features.snapshots import Listed, Snapshots
from . import home, quota, sharing
from .atomic import replacing

PART = ".part"  # Ends the name of a file that is being written.
_ABANDONED_SECONDS = 600.0
_MOST_LISTED = 2000
_ELSEWHERE = "elsewhere-"  # Starts the name of a link to another folder of snapshots.
FAILURE, MINOR = "failure", "minor"  # A minor snapshot, of a pause or a job's child, never displaces a failure.
# Earlier releases wrote "auto" there. The quota neither counts nor removes their files, so an upgrade deletes nothing.
_AUTOMATIC = re.compile(rf"(\d{{8}}-\d{{6}}\.\d{{6}})-(\w+)\.((?:{FAILURE}|{MINOR})-\w+)\{snapshots.SUFFIX}(\{PART})?")


class Name(NamedTuple):
    """The name of a snapshot's file. Names sort by when the cause happened."""

    stamp: str
    id: str
    # Automatic snapshots have one: FAILURE or MINOR, a hyphen, and a hash of the run, the cause and the line.
    # One that is renewed has the run, its slot and its job there. See `renewed_kind`.
    kind: str = ""

    def __str__(self) -> str:
        kind = f".{self.kind}" if self.kind else ""
        return f"{self.stamp}-{self.id}{kind}{snapshots.SUFFIX}"

    @property
    def is_minor(self) -> bool:
        return self.kind.startswith(MINOR)

    @property
    def is_renewed(self) -> bool:
        return "_" in self.kind

    @classmethod
    def of_automatic(cls, file: str) -> Name | None:
        found = _AUTOMATIC.fullmatch(file)
        return cls(*found.groups()[:3]) if found else None


class _File(NamedTuple):
    name: Name
    path: str
    size: int


def stamp(moment: float) -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(moment))}.{int(moment % 1 * 1e6):06}"


def short_hash(text: str) -> str:
    return blake2b(text.encode("utf-8", "replace"), digest_size=5).hexdigest()


def renewed_kind(run: object, slot: str = "", job: str = "") -> str:
    """The kind of a snapshot that replaces the last in its slot. With no slot, the start of all such of the run.

    An array's tasks are one run. Each has a slot of its own, so that one which ends well takes no other's with it.
    """
    start = f"{FAILURE}-{short_hash(repr(run))}_"
    return f"{start}{slot}_{short_hash(job)}" if slot else start


def default() -> str:
    return home.path("snapshots")


def chosen() -> str | None:
    """The folder that RAYDBG_SNAPSHOTS chooses for snapshots. None if it turns them off."""
    setting = switch_or_folder(os.environ.get("RAYDBG_SNAPSHOTS", ""))
    if isinstance(setting, str):
        return os.path.abspath(os.path.expanduser(setting))
    return default() if setting else None


def remember(folder: str) -> None:
    """Link to the folder from the default one, so that `raydbg snapshots` finds it without the job's variables."""
    if folder != default():
        with contextlib.suppress(OSError):
            home.make_folder(default())
            os.symlink(folder, os.path.join(default(), _ELSEWHERE + short_hash(folder)))


def listing() -> Snapshots:
    from .snapshot_file import SnapshotFile, Unusable

    links = [os.path.join(default(), name) for name in _names_in(default()) if name.startswith(_ELSEWHERE)]
    candidates = [*map(os.path.realpath, links), chosen(), default()]
    folders = {os.path.realpath(folder): folder for folder in candidates if folder}
    files = [
        (name, folder) for folder in folders.values() for name in _names_in(folder) if name.endswith(snapshots.SUFFIX)
    ]
    files.sort(reverse=True)
    found = Snapshots([])
    for name, folder in files[:_MOST_LISTED]:
        path = os.path.join(folder, name)
        try:
            with contextlib.closing(SnapshotFile(path)) as file:
                found.listed.append(Listed(file.header, path, file.size))
        except Unusable as error:
            if _is_ours(path):  # A team may share a folder, and a file may have been pruned just now.
                found.unreadable.append(str(error))
    if len(files) > _MOST_LISTED:
        found.unreadable.append(
            f"the {len(files) - _MOST_LISTED:,} oldest snapshots; delete some, or open them by path"
        )
    return found


def automatic_in(folder: str, kind: str = "") -> list[tuple[Name, os.DirEntry[str]]]:
    """This user's automatic snapshots, the oldest first, including those that are being written."""
    try:
        with os.scandir(folder) as files:
            named = [(Name.of_automatic(file.name), file) for file in files if kind in file.name]
    except FileNotFoundError:
        return []
    ours = [(name, file) for name, file in named if name and _is_ours(file.path)]
    return sorted(ours, key=lambda pair: pair[0])


def reserve(folder: str, name: Name, least: int, wanted: int, quota_bytes: int) -> int:
    """Make room for the empty file that is being written under this name. Gives its bytes, or 0 if `least` do not fit.

    That file gets this size at once, so that others who are writing just now count it.
    """
    part = os.path.join(folder, f"{name}{PART}")
    whole, unfinished = _files_in(folder)
    room = _room_in(folder, whole, quota_bytes)
    size = max(least, min(wanted, room // snapshots.KEPT_OF_A_KIND))
    os.truncate(part, min(size, room))
    whole, unfinished = _files_in(folder)
    room -= sum(file.size for file in unfinished if file.name < name)
    protected = [file for file in whole if name.is_minor and not file.name.is_minor]
    size = min(size, room - sum(file.size for file in protected))
    if size < least or len(protected) >= snapshots.QUOTA_FILES:
        return 0
    _remove_until(whole, room - size, snapshots.QUOTA_FILES - 1)
    return size


def prune(folder: str, newest: Name, since: str, quota_bytes: int) -> None:
    """Remove surplus snapshots once `newest` is saved. Those of its kind stamped from `since` on are of one failure."""
    whole, _ = _files_in(folder)
    room = _room_in(folder, whole, quota_bytes)
    surplus = [file for file in whole if file.name.kind == newest.kind and file.name.stamp >= since]
    surplus = surplus[:-1] if newest.is_renewed else surplus[snapshots.KEPT_OF_A_KIND :]
    if newest.is_renewed:
        slot = newest.kind.rpartition("_")[0]
        of_each_task = [file for file in whole if file.name.kind.rpartition("_")[0] == slot and file not in surplus]
        surplus += of_each_task[snapshots.KEPT_OF_A_KIND :]
    for file in surplus:
        home.remove(file.path)
    _remove_until([file for file in whole if file not in surplus], room, snapshots.QUOTA_FILES)


def _files_in(folder: str) -> tuple[list[_File], list[_File]]:
    """The automatic snapshots that are complete, and those being written. Abandoned files are removed."""
    whole, unfinished = [], []
    for name, file in automatic_in(folder):
        with contextlib.suppress(OSError):
            if not file.name.endswith(PART):
                whole.append(_File(name, file.path, file.stat().st_size))
            elif file.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                home.remove(file.path)
            else:
                unfinished.append(_File(name, file.path, file.stat().st_size))
    return whole, unfinished


def _room_in(folder: str, whole: list[_File], quota_bytes: int) -> int:
    return quota.room(folder, quota_bytes, sum(file.size for file in whole), quota.FOR_SNAPSHOTS)


def _remove_until(files: list[_File], most_bytes: int, most_files: int) -> None:
    """Remove files until both limits are met. Minor snapshots go first, and among equals the oldest."""
    size, number = sum(file.size for file in files), len(files)
    for file in sorted(files, key=lambda file: (not file.name.is_minor, file.name)):
        if size > most_bytes or number > most_files:
            home.remove(file.path)
            size -= file.size
            number -= 1


def receive(file: str, data: bytes, quota_bytes: int = limits.QUOTA_BYTES) -> None:
    """Store a snapshot from a node with another home. Ray runs this on the head, so its import path must not change."""
    folder = chosen() or default()
    name = Name.of_automatic(os.path.basename(file))
    path = os.path.join(folder, os.path.basename(file))
    with replacing(path, path + PART) as temporary, open(temporary, "wb", opener=home.open_private) as out:
        if name and not reserve(folder, name, len(data), len(data), quota_bytes):
            raise OSError(f"RAYDBG_SNAPSHOT_QUOTA leaves no room in {folder}")
        sharing.set_permissions(temporary)
        out.write(data)
    remember(folder)
    if name:
        prune(folder, name, "", quota_bytes)


def has(file: str) -> bool:
    """Whether the snapshot folder has a file of this name. Ray runs this on the head, as it does `receive`."""
    return os.path.basename(file) in _names_in(chosen() or default())


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _is_ours(path: str) -> bool:
    try:
        return os.name != "posix" or os.geteuid() in (0, os.stat(path).st_uid)
    except OSError:
        return False
