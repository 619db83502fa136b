"""Writes one snapshot's file, on a thread of ours, while the thread that wants it waits for a bounded time.

On that thread, none of the job's torch modes or signal handlers apply, and a disk that hangs cannot hold the job.
"""

from __future__ import annotations

import _thread
import json
import os
import time
import zipfile
from collections.abc import Iterable
from typing import Callable, TypeVar

from ...protocol import snapshots
from ...protocol.errors import RaydbgError
from ...protocol.snapshots import Header
from ...protocol.text import clip
from ...transport.snapshot_folder import PART
from ..support import guard, threads
from . import arrays
from .state import Describer, Subject

T = TypeVar("T")
SECONDS = 20.0
_WIND_UP_SECONDS = 3.0
_SHARE_OF_FREE_SPACE = 0.1  # The job needs the disk too.
_to_json = json.JSONEncoder(default=vars, separators=(",", ":"), check_circular=False, ensure_ascii=False).encode


class Work:
    """One piece of work on a thread of ours. The work calls `check` now and then."""

    def __init__(self) -> None:
        self._pid, self._is_given_up = os.getpid(), False
        self._running = _thread.allocate_lock()

    def check(self) -> None:
        if self._is_given_up or os.getpid() != self._pid:
            raise RaydbgError("it was cut short")

    def run(self, work: Callable[[], T], seconds: float) -> T:
        """Raises RaydbgError, which says why there is no snapshot."""
        outcomes: list[tuple[T] | str] = []

        def run() -> None:
            try:
                outcomes.append((work(),))
            except RaydbgError as error:
                outcomes.append(str(error))
            except OSError as error:
                file = str(error.filename or "")
                where = f"{os.path.dirname(file) if file.endswith(PART) else file}: " * bool(file)
                outcomes.append(f"{where}{error.strerror}; set RAYDBG_SNAPSHOTS to another folder, or to 0")
            except Exception as error:
                outcomes.append(guard.describe_fault(error))
            finally:
                self._running.release()

        self._running.acquire()
        stop = self._give_up
        try:
            threads.start(run)
        except RuntimeError:  # As when Python is ending.
            run()
        try:
            threads.at_exit(stop)
            self._wait(seconds)
        finally:
            stop()
            threads.not_at_exit(stop)
        outcome = outcomes[0] if outcomes else f"it took more than {seconds:g}s"
        if isinstance(outcome, str):
            raise RaydbgError(outcome)
        return outcome[0]

    def _wait(self, seconds: float) -> None:
        if self._running.acquire(timeout=seconds):
            self._running.release()

    def _give_up(self) -> None:
        """A thread that comes back from torch's C++ while Python is ending would abort the process."""
        self._is_given_up = True
        self._wait(_WIND_UP_SECONDS)


class _Output:
    """It has no buffer and cannot seek, so the child of a fork can do nothing to the file."""

    def __init__(self, descriptor: int, saving: Work) -> None:
        self._descriptor, self._saving = descriptor, saving
        self._status = os.fstat(descriptor)
        self.has_failed = False

    def write(self, data: bytes) -> int:
        rest = memoryview(data)
        while rest and not self.has_failed:
            self.has_failed = True
            self._saving.check()
            if not self._is_ours():
                raise RaydbgError("the job closed its file")
            rest, self.has_failed = rest[os.write(self._descriptor, rest) :], False
        return len(data)

    def flush(self) -> None:
        pass

    def close(self) -> None:
        self.has_failed = True
        if self._is_ours():
            os.close(self._descriptor)

    def _is_ours(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptor), self._status)
        except OSError:
            return False


def write(path: str, header: Header, subject: Subject, data_bytes: int, saving: Work) -> None:
    """Fill the empty file at `path`."""
    describer = Describer(subject)
    describer.add_stacks()
    found = describer.values.finish()
    describer.finish()
    for last in describer.state.exceptions[-1:]:
        header.entry.exception = clip(f"{last.name.rpartition('.')[2]}: {last.message}".removesuffix(": "), 300)
    header.saved_at = time.time()
    disk = os.statvfs(path)
    data_bytes = min(data_bytes, int(disk.f_bavail * disk.f_frsize * _SHARE_OF_FREE_SPACE) or data_bytes)
    output = _Output(os.open(path, os.O_WRONLY | os.O_NOFOLLOW), saving)
    try:
        with zipfile.ZipFile(output, "w") as archive:

            def add(member: str, pieces: Iterable[bytes]) -> None:
                with archive.open(zipfile.ZipInfo(member), "w") as out:
                    for piece in pieces:
                        out.write(piece)

            add(snapshots.HEADER, [_encoded(header)])
            arrays.save(found, data_bytes, add, saving.check)
            add(snapshots.STATE, [_encoded(describer.state)])
            add(snapshots.VALUES, [_encoded(describer.values.nodes)])
    finally:
        output.close()


def _encoded(value: object) -> bytes:
    data = _to_json(value).encode("utf-8", "surrogatepass")
    if len(data) > snapshots.JSON_BYTES:
        raise RaydbgError("its variables' names alone are too large")
    return data
