"""Decides whether a snapshot is saved and where, and sees it through to a whole file that the user can reach."""

from __future__ import annotations

import math
import os
import shlex
from typing import Callable

from ....common.errors import RaydbgError
from ....common.text import one_line
from ....protocol.features import snapshots
from ....protocol.features.snapshots import Header
from ....storage import home, sharing, snapshot_folder, volumes
from ....storage.snapshot_folder import FAILURE, MINOR, PART, Name
from ...integrations.ray import adapter, children
from ...runtime import guard, settings
from . import to_head, writer
from .queueing import FolderQueue, RayQueue

_SECONDS = writer.SECONDS + to_head.SECONDS
_LEAST_SECONDS = 0.1
Read = Callable[[writer.Work], writer.Contents]


def keep_unrequested(
    header: Header,
    read: Read,
    error_type: str,
    *,
    is_minor: bool,
    seconds: float = math.inf,
    on_written: Callable[[], None] | None = None,
) -> None:
    """Save an automatic snapshot, unless enough of its kind are there. Raises RaydbgError.

    `on_written` is called before the file is sent on.
    """
    entry = header.entry
    saving = writer.Work()
    kind = snapshot_folder.short_hash(repr((header.run, header.cause, entry.file, entry.line, error_type)))
    name = Name(snapshot_folder.stamp(header.happened_at), entry.id, f"{MINOR if is_minor else FAILURE}-{kind}")
    since = snapshot_folder.stamp(header.run_began_at)
    if (folder := snapshot_folder.chosen()) is None:
        return
    stages = _Stages(saving)
    queue = (RayQueue if adapter.gcs_address() else FolderQueue)(folder, name, since)

    def take_turn(path: str) -> bool:
        with _Part(path) as part:
            try:
                queue.join()
                if queue.is_full():
                    return False
                contents = read(saving)
                data_bytes = _reserve(folder, name, contents)
                scratch = os.path.join(folder, str(name._replace(id=f"{name.id}_")))
                stages.write(part, _Part(scratch), header, contents, data_bytes)
                if on_written is not None:
                    on_written()
                snapshot_folder.prune(folder, name, since, settings.snapshot_quota())
                is_kept = os.path.exists(path)
                if is_kept:
                    _announce(entry.id, path, folder)
                return is_kept
            finally:
                queue.leave()

    def work() -> None:
        is_kept = not queue.is_full() and take_turn(os.path.join(folder, str(name)))
        for earliest in queue.earlier()[:1]:
            if not is_kept:
                guard.say(
                    f"others were here first, and have saved snapshots. Open the first with: raydbg open {earliest.id}"
                )
            queue.wait_for(earliest, saving.check)

    try:
        saving.run(work, min(_limit(), max(seconds, _LEAST_SECONDS)))
    except RaydbgError as error:
        stages.path_or_raise(error)


def keep_renewed(header: Header, read: Read, kind: str) -> str | None:
    """Save a snapshot in place of the last of its kind. Gives its path, if it is kept. Raises RaydbgError."""
    saving = writer.Work()
    name = Name(snapshot_folder.stamp(header.happened_at), header.entry.id, kind)
    if (folder := snapshot_folder.chosen()) is None:
        return None

    def work() -> str | None:
        with _Part(os.path.join(folder, str(name))) as part:
            contents = read(saving)
            writer.write(part.path, header, contents, _reserve(folder, name, contents), saving)
            os.replace(part.path, part.final)
        snapshot_folder.prune(folder, name, "", settings.snapshot_quota())
        snapshot_folder.remember(folder)
        return part.final if os.path.exists(part.final) else None

    return saving.run(work, writer.SECONDS)


def keep_requested(header: Header, read: Read, wanted: str | None, data_bytes: int) -> str:
    """Save a snapshot that the user has asked for. `wanted` is a file or a folder.

    Gives the file's path, or raises RaydbgError.
    """
    saving = writer.Work()
    name = Name(snapshot_folder.stamp(header.happened_at), header.entry.id)
    folder = snapshot_folder.chosen()
    stages = _Stages(saving)
    if wanted is None and folder is None:
        raise RaydbgError("RAYDBG_SNAPSHOTS turns them off in this job")

    def work() -> str:
        path = os.path.abspath(os.path.expanduser(wanted or folder or ""))
        if wanted is None or wanted.endswith(os.sep) or os.path.isdir(path):
            path = os.path.join(path, str(name))
        elif os.path.lexists(path):
            _check_replaceable(path)
        with _Part(path, unique=header.entry.id) as part:
            stages.write(part, _Part(path, unique=f"{header.entry.id}_"), header, read(saving), data_bytes)
        _announce(header.entry.id, path, folder if wanted is None else None)
        return path

    try:
        return saving.run(work, _limit())
    except RaydbgError as error:
        return stages.path_or_raise(error)


class _Stages:
    """Writes a snapshot in two stages: a whole file with the stacks and variables, then one with the arrays too."""

    def __init__(self, saving: writer.Work) -> None:
        self._saving = saving
        self._path = ""
        self._has_arrays = False

    def write(self, part: _Part, scratch: _Part, header: Header, contents: writer.Contents, data_bytes: int) -> None:
        if contents.may_block:
            with scratch:
                writer.write(scratch.path, header, contents.without_arrays(), 0, self._saving)
                os.replace(scratch.path, part.final)
            self._path = part.final
        writer.write(part.path, header, contents, data_bytes, self._saving)
        os.replace(part.path, part.final)
        self._path, self._has_arrays = part.final, True

    def path_or_raise(self, error: RaydbgError) -> str:
        """Gives the path of what was saved before this error. If nothing was, it raises the error."""
        if not self._path:
            raise error
        lack = "" if self._has_arrays else " without the data of its arrays"
        guard.say(one_line(f"saved a snapshot{lack} ({error}). Open it with: raydbg open {shlex.quote(self._path)}"))
        return self._path


class _Part:
    """An empty file beside `final`, which is removed unless it has been renamed."""

    def __init__(self, final: str, unique: str = "") -> None:
        self.final = final
        self.path = f"{final}.{unique}{PART}" if unique else f"{final}{PART}"

    def __enter__(self) -> _Part:
        os.close(home.open_private(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
        sharing.set_permissions(self.path)
        return self

    def __exit__(self, *_: object) -> None:
        home.remove(self.path)


def _reserve(folder: str, name: Name, contents: writer.Contents) -> int:
    """Make room within the quota, and give the bytes that the arrays may take."""
    least = writer.least_bytes(contents)
    wanted = least + min(contents.data_bytes, snapshots.DATA_BYTES)
    room = snapshot_folder.reserve(folder, name, least, wanted, settings.snapshot_quota())
    if not room:
        raise RaydbgError(f"RAYDBG_SNAPSHOT_QUOTA, or 5% of the free space, leaves no room in {folder}")
    return snapshots.DATA_BYTES if room == wanted else room - least


def _limit() -> float:
    return _SECONDS if children.knows_cluster() else writer.SECONDS


def _check_replaceable(path: str) -> None:
    from ....storage.snapshot_file import SnapshotFile, Unusable

    try:
        SnapshotFile(path).close()
    except Unusable:
        raise RaydbgError(f"{path} exists, and is no snapshot; name another file") from None


def _announce(snapshot_id: str, path: str, folder: str | None) -> None:
    """Say how to open the snapshot. `folder` is None for a file that the user named: that is not listed or sent on."""
    handle, warning = shlex.quote(path), ""
    if folder is not None:
        snapshot_folder.remember(folder)
        try:
            heads_warning = to_head.deliver(path)
            handle, warning = snapshot_id, volumes.warning_for(folder) if heads_warning is None else heads_warning
        except RuntimeError as error:
            warning = f" on {os.uname().nodename}, but cannot send it to Ray's head ({error})"
    guard.say(one_line(f"saved a snapshot{warning}. Open it with: raydbg open {handle}"))
