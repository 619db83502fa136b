"""The triggers of a snapshot. `before_limit.py` has the one for a limit that is near."""

from __future__ import annotations

import dataclasses
import math
import time
from _blake2 import blake2b
from _thread import allocate_lock, get_ident
from collections.abc import Iterable
from functools import partial
from types import FrameType
from typing import TYPE_CHECKING, Any, Callable, NamedTuple

from ....common.errors import RaydbgError
from ....common.text import one_line
from ....protocol.features import snapshots
from ....protocol.features.snapshots import Header
from ....protocol.ls_entry import PROCESS_ID_LENGTH, Entry, id_from
from ...core import events
from ...core.inspection import credentials, failing, frames
from ...core.tracing.stop import Cause
from ...integrations import describe
from ...integrations.ray import adapter, failures
from ...runtime import guard, job, live_frames, settings, threads
from ...runtime.error_set import saved
from ...runtime.fork import PerProcess
from . import good_end, keeping, redaction, surroundings, task_errors, writer
from .state import Subject
from .subjects import busiest, header_of, mark_as_running, place_of, subject_of

if TYPE_CHECKING:
    from ...core.tracing.stop import Stop

_MOST_UNREQUESTED = 20  # In one process.
_A_MOMENT = 0.001  # Seconds. It only puts two snapshots in order.
_LONGEST_WAIT_IN_A_TASK = 2.0  # Seconds.
_NO_CAPTURE = "The task's own variables did not come with its error; RAYDBG_POST_MORTEM=1 saves those of every error."
_places: PerProcess[set[object]] = PerProcess(set)  # Where this process has tried to save one.
_has_failed: list[None] = []


class Paused(NamedTuple):
    """A thread that is stopped."""

    entry: Entry
    ident: int
    stop: Stop


def at_failure(error: BaseException | None, heard_at: float, is_main_program: bool, ends_process: bool) -> None:
    """`error` is leaving a training function or a program, on this thread."""
    error = failures.unwrap(error)
    if error is None or error in saved or not failing.is_failure(error, is_main_program=is_main_program):
        return
    good_end.rule_out()
    happened_at = time.time() - (time.perf_counter() - heard_at)
    captured = task_errors.brought_by(error)
    has_tasks_snapshot = captured == task_errors.ALREADY_SAVED or _keep_capture(captured, happened_at - _A_MOMENT)
    if failures.was_raised_elsewhere(error, has_tasks_snapshot=has_tasks_snapshot):
        return
    if is_main_program or not failures.came_from_elsewhere(error):
        _keep_own(error, happened_at, is_ending=ends_process, is_echo=captured == task_errors.ALREADY_SAVED)
    if captured is None and (earlier := frames.cause_of(error)) is not None:  # It came while that was being handled.
        _keep_capture(task_errors.brought_by(earlier), happened_at + _A_MOMENT)


def at_task_error(captured: bytes) -> None:
    """Save a task's error that no driver will save. Its thread waits for that, unless it runs an event loop."""
    writing = allocate_lock()

    def on_written() -> None:
        if writing.locked():
            writing.release()

    def save() -> None:
        try:
            _keep_capture(captured, time.time(), on_written)
        finally:
            on_written()

    writing.acquire()
    threads.start(save)
    running_loop = job.peek("asyncio.events", "_get_running_loop")
    if running_loop is None or running_loop() is None:
        writing.acquire(timeout=_LONGEST_WAIT_IN_A_TASK)


def at_post_mortem(error: BaseException) -> None:
    _keep_own(error, time.time(), is_ending=False, is_echo=False)


def at_unattended_pause(entry: Entry, stop: Stop, seconds: float) -> None:
    """Save a pause that nobody attends. This runs on the paused thread, which can wait for `seconds`."""
    stack = stop.stack
    # A post-mortem was saved as it began.
    if stop.cause is not Cause.FAILURE and _is_new(snapshots.PAUSE, place_of(stack)):
        header = header_of(entry, snapshots.PAUSE, place_of(stack), entry.paused_at or time.time())
        subject = subject_of(header, stack, get_ident())
        subject.finding, subject.values = stop.note, stop.values
        _keep_unrequested(header, partial(writer.read, subject), seconds=seconds)


def at_hang(report: str) -> None:
    """Save a hang that has been reported. This runs on a background thread."""
    entry, ident = busiest()
    place = place_of(frames.stack_of(live_frames.of_each_thread()[ident]))
    if _is_new(snapshots.HANG, place):
        header = header_of(dataclasses.replace(entry, reason="hang"), snapshots.HANG, place, time.time())
        _keep_unrequested(header, partial(writer.read, subject_of(header, None, ident)))


def at_call(frame: FrameType, path: str | None) -> str | None:
    """`raydbg.snapshot()`. Gives the file's path, or None after a warning."""
    stack = frames.stack_of(frame)
    header = header_of(describe.this_thread(), snapshots.REQUEST, place_of(stack), time.time())
    try:
        return keeping.keep_requested(
            header, partial(writer.read, subject_of(header, stack, get_ident())), path, snapshots.DATA_BYTES
        )
    except RaydbgError as error:
        guard.warn(one_line(f"no snapshot was saved: {error}"))
        return None


def at_request(data_bytes: int, paused: Paused | None) -> str:
    """`raydbg snapshot`, on a background thread. Gives the snapshot's id, or raises RaydbgError."""
    header, subject = requested(paused)
    keeping.keep_requested(header, partial(writer.read, subject), None, min(data_bytes, snapshots.DATA_BYTES))
    return header.entry.id


def requested(paused: Paused | None) -> tuple[Header, Subject]:
    """What a client asks for: the pause, or else the running process."""
    entry, ident = (paused.entry, paused.ident) if paused else busiest()
    header = header_of(entry, snapshots.REQUEST, ("", 0), time.time())
    subject = subject_of(header, paused.stop.stack if paused else None, ident)
    if paused is not None:
        subject.error, subject.finding, subject.values = paused.stop.error, paused.stop.note, paused.stop.values
    else:
        mark_as_running(subject)
    return header, subject


def _keep_own(error: BaseException, happened_at: float, *, is_ending: bool, is_echo: bool) -> None:
    if error in saved or error.__traceback__ is None:
        return
    saved.add(error)
    stack = frames.trimmed(frames.callers_of(error.__traceback__) + frames.traceback_entries(error.__traceback__))
    if not _is_new(snapshots.EXCEPTION, place_of(stack), id(type(error))):
        return
    header = header_of(describe.this_thread(), snapshots.EXCEPTION, place_of(stack), happened_at)
    # A failure is not grouped with one that the job has lived through.
    is_child = failing.is_a_jobs_child()
    if is_child:
        header.run += ":child"
    elif _is_a_driver(header.entry) and not (is_echo or failures.repeats_a_snapshot(error)):
        header.run += ":driver"
    subject = subject_of(header, stack, get_ident())
    subject.error, subject.is_ending, subject.began_at = error, is_ending, happened_at
    if failures.is_a_tasks(error):
        subject.notes.append(_NO_CAPTURE)
    _keep_unrequested(header, partial(writer.read, subject), type(error).__name__, is_child=is_child)


def _keep_capture(captured: bytes | None, happened_at: float, on_written: Callable[[], None] | None = None) -> bool:
    """Save what has come with the error that ends this process. False if nothing has.

    With `on_written`, this is the task's own process, and the error may yet be handled.
    """
    if not captured or (parts := task_errors.unpack(captured)) is None:
        return False
    state, fields = parts["state"], parts["entry"]
    own = describe.this_thread()
    innermost = state["threads"][0]["frames"][-1]
    error_type = state["exceptions"][-1]["name"]
    place = innermost["file"], innermost["line"]
    if _is_new(snapshots.EXCEPTION, place, error_type):
        entry = dataclasses.replace(own, **{**fields, "labels": {**own.labels, **fields["labels"]}})
        entry.thread = state["threads"][0]["name"]
        header = header_of(entry, snapshots.EXCEPTION, place, happened_at)
        header.entry.process = id_from(blake2b(f"{entry.host} {entry.pid} task".encode()).digest(), PROCESS_ID_LENGTH)
        is_child = on_written is not None or failing.is_a_jobs_child()
        if is_child:
            header.run += ":child"
        elif _is_a_driver(own):
            header.run += ":driver"
        _keep_unrequested(header, lambda _: _contents_of(parts), error_type, is_child=is_child, on_written=on_written)
    return True


def _contents_of(parts: dict[str, Any]) -> writer.Contents:
    state, nodes, data = parts["state"], parts["nodes"], parts["data"]
    secrets = credentials.Credentials()
    surroundings.add_sources(state, partial(surroundings.tasks_source, parts["codes"]), secrets)
    for source in state["sources"]:
        secrets.note_literals_in(source["text"], parts["known"])
    redaction.drop_credentials(secrets, state["scopes"], nodes)
    for error in state["exceptions"]:
        error["message"] = secrets.masked(error["message"])
    surroundings.finish(state, secrets)

    def save_arrays(add: Callable[[str, Iterable[bytes]], None], budget: int) -> None:
        for node in nodes:
            if (member := node.get("data")) is None:
                continue
            budget -= len(data[member])
            if budget >= 0:
                add(member, [data[member]])
            else:
                node.update(kept=0, why="the quota had no room for it")
                del node["data"]

    return writer.Contents(state, nodes, sum(map(len, data.values())), save_arrays, may_block=False)


def _is_new(cause: str, place: tuple[str, int], error_type: object = None) -> bool:
    """Whether to save here. A worker that fails a million times on one line pays for the first only."""
    key, places = (cause, place, error_type), _places.value
    if key in places or _has_failed or len(places) > _MOST_UNREQUESTED or not settings.saves_snapshots():
        return False
    places.add(key)
    if len(places) > _MOST_UNREQUESTED:
        guard.say(f"this process has saved {_MOST_UNREQUESTED} automatic snapshots, and saves no more")
    return len(places) <= _MOST_UNREQUESTED


def _is_a_driver(entry: Entry) -> bool:
    return "ray.node_id" in entry.labels and not adapter.is_worker()


def _keep_unrequested(
    header: Header,
    read: keeping.Read,
    error_type: str = "",
    *,
    is_child: bool = False,
    seconds: float = math.inf,
    on_written: Callable[[], None] | None = None,
) -> None:
    is_minor = is_child or not header.is_failure
    try:
        keeping.keep_unrequested(header, read, error_type, is_minor=is_minor, seconds=seconds, on_written=on_written)
        if header.entry.exception and not is_child:
            events.failure_saved(header.entry, header.place)
    except RaydbgError as error:
        if header.is_failure:
            _has_failed.append(None)
        guard.warn(one_line(f"no snapshot was saved: {error}"))
    except BaseException as error:
        guard.say(f"a snapshot was cut short by {type(error).__name__}")
        raise
