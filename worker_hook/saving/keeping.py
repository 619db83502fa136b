"""Decides whether a snapshot is saved and where, and sees it through to a whole file that the user can reach."""

from __future__ import annotations

import os
import shlex

from ...protocol import snapshots
from ...protocol.errors import RaydbgError
from ...protocol.snapshots import Header
from ...protocol.text import one_line
from ...transport import home, snapshot_folder
from ...transport.snapshot_folder import PART, Name
from ..frameworks.ray import adapter, to_head
from ..support import guard
from . import writer
from .queueing import FolderQueue, RayQueue
from .state import Subject

_SECONDS = writer.SECONDS + to_head.SECONDS


def keep_unasked(header: Header, subject: Subject, error_type: str) -> None:
    """Unless enough of its kind are there. Raises RaydbgError."""
    entry, saving = header.entry, writer.Work()
    kind = snapshot_folder.short_hash(repr((header.run, header.cause, entry.file, entry.line, error_type)))
    name = Name(snapshot_folder.stamp(header.happened_at), entry.id, kind)
    since = snapshot_folder.stamp(header.run_began_at)
    if (folder := snapshot_folder.chosen()) is None:
        return
    queue = (RayQueue if adapter.gcs_address() else FolderQueue)(folder, name, since)

    def take_turn(path: str) -> bool:
        with _Part(path) as part:
            try:
                queue.join()
                if queue.is_full():
                    return False
                writer.write(part.path, header, subject, snapshots.DATA_BYTES, saving)
                part.finish()
                snapshot_folder.prune(folder, name, since)
                if is_kept := os.path.exists(path):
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

    saving.run(work, _limit())


def keep_asked(header: Header, subject: Subject, wanted: str | None, data_bytes: int) -> str:
    """`wanted` is a file or a folder. Gives the file's path, or raises RaydbgError."""
    saving, name = writer.Work(), Name(snapshot_folder.stamp(header.happened_at), header.entry.id)
    folder = snapshot_folder.chosen()
    if wanted is None and folder is None:
        raise RaydbgError("RAYDBG_SNAPSHOTS turns them off in this job")

    def work() -> str:
        path = os.path.abspath(os.path.expanduser(wanted or folder or ""))
        if wanted is None or wanted.endswith(os.sep) or os.path.isdir(path):
            path = os.path.join(path, str(name))
        elif os.path.lexists(path):
            _check_replaceable(path)
        with _Part(path, unique=header.entry.id) as part:
            writer.write(part.path, header, subject, data_bytes, saving)
            part.finish()
        _announce(header.entry.id, path, folder if wanted is None else None)
        return path

    return saving.run(work, _limit())


class _Part:
    """An empty private file beside `final`, which becomes that or is removed."""

    def __init__(self, final: str, unique: str = "") -> None:
        self._final, self.path = final, f"{final}{f'.{unique}' * bool(unique)}{PART}"

    def __enter__(self) -> _Part:
        os.close(home.open_private(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
        os.chmod(self.path, 0o600)  # Whatever the job's umask.
        return self

    def finish(self) -> None:
        os.replace(self.path, self._final)

    def __exit__(self, *_: object) -> None:
        home.remove(self.path)


def _limit() -> float:
    return _SECONDS if to_head.is_on_ray() else writer.SECONDS


def _check_replaceable(path: str) -> None:
    from ...transport.snapshot_file import SnapshotFile, Unusable

    try:
        SnapshotFile(path).close()
    except Unusable:
        raise RaydbgError(f"{path} exists, and is no snapshot; name another file") from None


def _announce(snapshot_id: str, path: str, folder: str | None) -> None:
    """`folder` is None for a file that the user has named, which is neither listed nor sent on."""
    handle, problem = shlex.quote(path), ""
    if folder is not None:
        snapshot_folder.remember(folder)
        problem = to_head.deliver(path)
        handle = handle if problem else snapshot_id
    where = f" on {os.uname().nodename}, but cannot send it to Ray's head ({problem})" if problem else ""
    guard.say(one_line(f"saved a snapshot{where}. Open it with: raydbg open {handle}"))
