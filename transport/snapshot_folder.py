"""The folders that hold snapshots: the files' names, listing them, and keeping to the quota. Nothing is locked."""

from __future__ import annotations

import contextlib
import os
import re
import time
from _blake2 import blake2b
from typing import NamedTuple

from ..protocol import snapshots
from ..protocol.snapshots import Listed, Snapshots
from ..protocol.spelling import parse_switch, unwrap
from . import home

PART = ".part"  # Ends the name of a file that is being written.
_ABANDONED_SECONDS = 600.0
_MOST_LISTED = 2000
_ELSEWHERE = "elsewhere-"  # Starts the name of a link to another folder of snapshots.
_AUTOMATIC = re.compile(rf"(\d{{8}}-\d{{6}}\.\d{{6}})-(\w+)\.auto-(\w+)\{snapshots.SUFFIX}(\{PART})?")


class Name(NamedTuple):
    """That of a file. Names sort by when the cause happened."""

    stamp: str
    id: str
    kind: str = ""  # Automatic snapshots have one. It is the same for the same cause on one line in one run.

    def __str__(self) -> str:
        return f"{self.stamp}-{self.id}{f'.auto-{self.kind}' * bool(self.kind)}{snapshots.SUFFIX}"

    @classmethod
    def of_automatic(cls, file: str) -> Name | None:
        return cls(*found.groups()[:3]) if (found := _AUTOMATIC.fullmatch(file)) else None


def stamp(moment: float) -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(moment))}.{int(moment % 1 * 1e6):06}"


def short_hash(text: str) -> str:
    return blake2b(text.encode("utf-8", "replace"), digest_size=5).hexdigest()


def default() -> str:
    return home.path("snapshots")


def chosen() -> str | None:
    """Where RAYDBG_SNAPSHOTS says that they go. None if it turns them off."""
    setting = unwrap(os.environ.get("RAYDBG_SNAPSHOTS", ""))
    try:
        return default() if not setting or (setting.lower() != "none" and parse_switch(setting)) else None
    except ValueError:
        return os.path.abspath(os.path.expanduser(setting))


def remember(folder: str) -> None:
    """So that `raydbg snapshots` finds it in a shell that does not have the job's variables."""
    if folder != default():
        with contextlib.suppress(OSError):
            home.make_folder(default())
            os.symlink(folder, os.path.join(default(), _ELSEWHERE + short_hash(folder)))


def listing() -> Snapshots:
    from .snapshot_file import SnapshotFile, Unusable

    links = [os.path.join(default(), each) for each in _names_in(default()) if each.startswith(_ELSEWHERE)]
    folders = {os.path.realpath(each): each for each in (*map(os.path.realpath, links), chosen(), default()) if each}
    files = [(name, folder) for folder in folders.values() for name in _names_in(folder)]
    files = sorted((each for each in files if each[0].endswith(snapshots.SUFFIX)), reverse=True)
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
    """This user's, the oldest first, with those that are being written."""
    try:
        with os.scandir(folder) as files:
            named = [(name, each) for each in files if kind in each.name and (name := Name.of_automatic(each.name))]
    except FileNotFoundError:
        return []
    return sorted((each for each in named if _is_ours(each[1].path)), key=lambda each: each[0])


def prune(folder: str, newest: Name, since: str) -> None:
    """After `newest` was saved. Those of its kind from the stamp `since` on are of the same failure."""
    whole = []
    for name, file in automatic_in(folder):
        with contextlib.suppress(OSError):
            if not file.name.endswith(PART):
                whole.append((name, file.path, file.stat().st_size))
            elif file.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                home.remove(file.path)
    doomed = [each for each in whole if each[0].kind == newest.kind and each[0].stamp >= since]
    del doomed[: snapshots.KEPT_OF_A_KIND]
    left = [each for each in whole if each not in doomed]
    size, number = sum(each[2] for each in left), len(left)
    for each in left:
        if (size > snapshots.QUOTA_BYTES or number > snapshots.QUOTA_FILES) and each[0] != newest:
            doomed.append(each)
            size, number = size - each[2], number - 1
    for _, path, _ in doomed:
        home.remove(path)


def receive(file: str, data: bytes) -> None:
    """Ray runs this on the head, for a snapshot that was saved on a node with another home. Its path never changes."""
    folder = chosen() or default()
    path = os.path.join(folder, os.path.basename(file))
    try:
        with open(path + PART, "wb", opener=home.open_private) as out:
            out.write(data)
        os.replace(path + PART, path)
    finally:
        home.remove(path + PART)
    remember(folder)
    if name := Name.of_automatic(os.path.basename(file)):
        prune(folder, name, "")


def has(file: str) -> bool:
    """Ray runs this on the head too."""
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
