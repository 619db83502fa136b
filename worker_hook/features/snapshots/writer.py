"""Reads a process and writes its snapshot, on a thread of ours, while the thread that wants it waits for a time.

On that thread, none of the job's torch modes or signal handlers apply, and a disk that hangs cannot hold the job.
"""

from __future__ import annotations

import _thread
import contextlib
import itertools
import json
import os
import time
import zipfile
from collections.abc import Iterable, Iterator
from functools import partial
from types import CodeType
from typing import Any, Callable, NamedTuple, TypeVar

from ....common.errors import RaydbgError
from ....common.text import clip
from ....protocol.features import snapshots
from ....protocol.features.snapshots import Header
from ....protocol.ls_entry import place
from ....storage.snapshot_folder import PART
from ...core.inspection import credentials, frames, time_limit
from ...integrations import (
    arrays_adapter as arrays_adapter,  # Loading these while values are read would let threads run.
)
from ...integrations.torch import shards_adapter as shards_adapter
from ...runtime import guard, threads
from ...runtime import pages as pages
from ...runtime.undisturbed import Undisturbed
from . import arrays, resizing, surroundings
from .state import Describer, Subject

T = TypeVar("T")
SECONDS = 20.0
_WIND_UP_SECONDS = 3.0
_VALUES_SECONDS, _ARRAYS_SECONDS = 2.0, 5.0
# Statistics get what is left of the time that saving should take, unless the user has asked for the snapshot.
_USUAL_SECONDS, _LEAST_FOR_STATISTICS, _FOR_STATISTICS_IF_ASKED = 0.42, 0.02, 2.0
_NODES_AT_ONCE = 50  # Their JSON is one string, which takes four bytes for each character if one of those does.
_UNDISTURBED_SECONDS = 1.0  # The longest that the job's other threads are held up.
_SHARE_OF_FREE_SPACE = 0.1  # The job needs the disk too.
_BYTES_FOR_AN_ARRAY = 400  # Its statistics, and its entries in the zip file.
_NEAR_A_LIMIT = "a snapshot before a limit has no data of arrays; `raydbg snapshot` saves that too"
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
        """Run `work`, and wait at most `seconds`. Raises RaydbgError, which says why there is no snapshot."""
        outcomes: list[tuple[T] | str] = []

        def run() -> None:
            try:
                outcomes.append((work(),))
            except RaydbgError as error:
                outcomes.append(str(error))
            except OSError as error:
                file = str(error.filename or "")
                where = ""
                if file:
                    where = f"{os.path.dirname(file) if file.endswith(PART) else file}: "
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
        """Stop the work, and wait: a thread that comes back from torch's C++ as Python ends would abort the process."""
        self._is_given_up = True
        self._wait(_WIND_UP_SECONDS)


class _Output:
    """The snapshot's open file. It has no buffer and cannot seek, so the child of a fork can do nothing to it."""

    def __init__(self, descriptor: int, saving: Work) -> None:
        self._descriptor, self._saving = descriptor, saving
        self._status = os.fstat(descriptor)
        self.has_failed, self.size = False, 0

    def write(self, data: bytes) -> int:
        rest = memoryview(data)
        while rest and not self.has_failed:
            self.has_failed = True
            self._saving.check()
            if not self._is_ours():
                raise RaydbgError("the job closed its file")
            rest = rest[os.write(self._descriptor, rest) :]
            self.has_failed = False
        self.size += len(data)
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


class Contents(NamedTuple):
    state: dict[str, Any]
    nodes: list[snapshots.Node]
    data_bytes: int  # What its arrays would take, if there were room.
    # This gets a function that makes a member of the file, and the budget.
    save_arrays: Callable[[Callable[[str, Iterable[bytes]], None], int], None]
    may_block: bool  # Whether `save_arrays` has the job's memory still to read.

    def without_arrays(self) -> Contents:
        return self._replace(save_arrays=lambda add, budget: None)


def read(subject: Subject, saving: Work) -> Contents:
    secrets = credentials.Credentials()
    named = subject.named or surroundings.words_at(_innermost_places(subject))
    describer = Describer(subject, named, secrets, subject.share)
    describer.explain_error()
    describer.read_messages(_Messages().text_of)
    # A thread that ran on while we hold its values could find that it cannot close a buffer.
    is_alone = subject.is_ending or not subject.running_threads()
    with contextlib.nullcontext() if is_alone else Undisturbed(_UNDISTURBED_SECONDS):
        deadline = time.monotonic() + (_VALUES_SECONDS if is_alone else 0.8 * _UNDISTURBED_SECONDS)
        may_be_resized = not (is_alone or subject.is_near_a_limit) and resizing.is_in_users_code()
        describer.read_stacks()
        found = describer.values.read_parts(deadline, may_be_resized=may_be_resized)
        if subject.is_near_a_limit:
            found.clear()
            describer.values.leave_out_arrays(_NEAR_A_LIMIT)
    surroundings.add_sources(describer.state, partial(surroundings.own_source, describer.codes), secrets)
    describer.hide_credentials()
    surroundings.finish(describer.state, secrets)

    def save_arrays(add: Callable[[str, Iterable[bytes]], None], budget: int) -> None:
        reads_devices = subject.is_ending or subject.is_asked_for
        saver = arrays.Saver(add, _ARRAYS_SECONDS, reads_devices=reads_devices, is_brief=False)
        cut = saver.save(found, budget, saving.check)
        left = max(subject.began_at + _USUAL_SECONDS - time.time(), _LEAST_FOR_STATISTICS)
        saver.measure(cut, _FOR_STATISTICS_IF_ASKED if subject.is_asked_for else left, saving.check)

    data_bytes = sum(array.elements * array.width for array in found)
    return Contents(describer.state, describer.values.nodes, data_bytes, save_arrays, may_block=bool(found))


def least_bytes(contents: Contents) -> int:
    """What the file takes with no data of arrays, or a little more."""
    number = sum(node["kind"] == "array" for node in contents.nodes)
    pieces = itertools.chain(_state_as_json(contents.state), _list_as_json(contents.nodes, _NODES_AT_ONCE))
    return sum(map(len, pieces)) + (number + 10) * _BYTES_FOR_AN_ARRAY


def write(path: str, header: Header, contents: Contents, data_bytes: int, saving: Work) -> None:
    """Fill the file at `path`, which exists."""
    disk = os.statvfs(path)
    data_bytes = min(data_bytes, int(disk.f_bavail * disk.f_frsize * _SHARE_OF_FREE_SPACE) or data_bytes)
    output = _Output(os.open(path, os.O_WRONLY | os.O_NOFOLLOW), saving)
    try:
        write_to(output, header, contents, data_bytes)
        os.truncate(path, output.size)  # Room may have been reserved.
    finally:
        output.close()


def write_to(output: Any, header: Header, contents: Contents, data_bytes: int) -> None:
    for last in contents.state["exceptions"][-1:]:
        header.entry.exception = clip(f"{last['name'].rpartition('.')[2]}: {last['message']}".removesuffix(": "), 300)
    entry = header.entry
    innermost = contents.state["threads"][0]["frames"][-1]
    entry.file, entry.function = clip(innermost["file"], 1000), clip(innermost["function"], 200)
    entry.thread = contents.state["threads"][0]["name"]
    entry.line = innermost["line"]
    for frame in [frame for frame in contents.state["threads"][0]["frames"] if not frame["library"]][-1:]:
        header.users_place = clip(f"{frame['function']} ({place(frame['file'], frame['line'])})", 400)
    header.saved_at = time.time()
    with zipfile.ZipFile(output, "w") as archive:

        def add(member: str, pieces: Iterable[bytes]) -> None:
            with archive.open(zipfile.ZipInfo(member), "w") as out:
                for piece in pieces:
                    out.write(piece)

        add(snapshots.HEADER, [_encoded(header)])
        contents.save_arrays(add, data_bytes)
        add(snapshots.STATE, _state_as_json(contents.state))
        add(snapshots.VALUES, _list_as_json(contents.nodes, _NODES_AT_ONCE))


class _Messages:
    def __init__(self) -> None:
        self._has_slow_one = False

    def text_of(self, error: BaseException) -> str:
        try:
            if not self._has_slow_one:
                return time_limit.run(lambda: str(error))
        except BaseException as failure:
            self._has_slow_one = isinstance(failure, time_limit.TooSlow)
        return "(its __str__ failed, or took too long)"


def _innermost_places(subject: Subject) -> list[tuple[str, CodeType, int]]:
    entries = (subject.threads or subject.running_threads())[0][1]
    entries = [(frame, line) for frame, line in entries if frames.is_users(frame)][-3:] or entries[-1:]
    return [(frames.file_of(frame), frame.f_code, line) for frame, line in entries]


def _state_as_json(state: dict[str, Any]) -> Iterator[bytes]:
    yield b'{"sources":'
    yield from _list_as_json(state["sources"], 1)
    yield b"," + _encoded({name: value for name, value in state.items() if name != "sources"})[1:]


def _list_as_json(items: list[Any], at_once: int) -> Iterator[bytes]:
    yield b"["
    for start in range(0, len(items), at_once):
        yield (b"," if start else b"") + _encoded(items[start : start + at_once])[1:-1]
    yield b"]"


def _encoded(value: object) -> bytes:
    return _to_json(value).encode("utf-8", "surrogatepass")
