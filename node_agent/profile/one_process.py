"""Records one process: its stacks by py-spy or else from inside, and beside them what the kernel says."""

from __future__ import annotations

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ...common.errors import ErrorCode, RaydbgError
from ...protocol.features.profile import RECORD, Recording, Recordings, RecordOptions, ThreadRecording
from ...worker_hook.core.inspection import kernel
from ...worker_hook.features.profile import folding
from ...worker_hook.features.profile.counters import Counters
from ...worker_hook.features.profile.folding import Folder, Span
from .. import outside, waking
from ..processes import Process
from . import py_spy
from .interpreter import Interpreter
from .polling import Poller
from .tracks import Track

_LEAST_SECONDS = 0.1
WAKING_SECONDS = 5.0
_MOSTLY = 0.9
_MOST_FRAMES = 200


def record(process: Process, options: RecordOptions, end: float, rate: int, *, may_wake: bool) -> Recordings:
    """Record until `end`, by `time.monotonic`, with `rate` looks a second. Raises RaydbgError."""
    with Interpreter(process.pid, process.maps) as interpreter:
        poller = Poller(process.pid, process.maps, interpreter)
        try:
            return _from_outside(process, options, end, rate, poller, interpreter)
        except outside.Forbidden as forbidden:
            if not (may_wake and process.has_hook()):
                raise
            try:
                return _from_inside(process, options, end, rate, poller)
            except RaydbgError as error:
                raise RaydbgError(f"{error}. And {forbidden}", error.code) from None


def _from_outside(
    process: Process, options: RecordOptions, end: float, rate: int, poller: Poller, interpreter: Interpreter
) -> Recordings:
    pid = process.pid
    others, numbers = _threads_with_users_code(pid), _tasks_by_own_number(process)
    poller.tasks += [task for ident in others if (task := interpreter.task_of(ident, numbers)) and task != pid]
    is_timeline = process.id in options.timeline
    with py_spy.Recorder(pid, options.seconds, rate, with_times=is_timeline) as recorder:
        recorder.await_start()
        counters, began = Counters(pid), time.time()
        poller.poll_until(max(end, time.monotonic() + _LEAST_SECONDS), rate / 2)
        counters.stop()
        seconds = time.time() - began
        tracks, looks = recorder.stop(seconds)
    if not tracks:
        if process.has_ended():
            raise RaydbgError("it has ended", ErrorCode.ENDED)
        raise RaydbgError("py-spy saw none of its stacks; try a longer time")
    recording = Recording(process.id, pid, recorder.began, seconds, looks, [])
    folder, numbers = Folder(), _tasks_by_own_number(process)
    tasks = [
        numbers.get(track.number) if track.number else interpreter.task_of(track.ident or 0, numbers)
        for track in tracks
    ]
    are_tasks_known = pid in tasks
    for track, task in zip(tracks, tasks):
        is_main = task == pid if are_tasks_known else _looks_like_main(track)
        if are_tasks_known and task is None and track.cut_at is not None:
            track.changes[-1] = track.cut_at, ()
        thread = ThreadRecording(track.name or ("MainThread" if is_main else "Thread"), is_main, [], [])
        thread.ident, thread.task = track.number or track.ident or 0, pid if is_main else task or 0
        thread.usage = counters.usage_of(thread.task)
        folding.fill(thread, _spans(pid, track, folder), is_timeline=is_timeline)
        recording.threads.append(thread)
    recording.threads = folding.most_telling(recording.threads)
    counters.add_to(recording)
    poller.add_to(recording)
    stacks = {stack for track in tracks for _, stack in track.changes}
    recording.was_paused = any(file.endswith(outside.PAUSE) for stack in stacks for _, file, _ in stack)
    in_python = max((sum(thread.seconds) for thread in recording.threads), default=0.0)
    if process.has_ended() or in_python < _MOSTLY * seconds:  # Python collects several times as it exits.
        recording.collecting = None
    return Recordings(folder.table, [recording])


def _looks_like_main(track: Track) -> bool:
    """For a process that has ended, or a forked child, in which Python's number for the main thread may be stale."""
    return track.name == "MainThread" or any(stack and stack[0][0] == "<module>" for _, stack in track.changes)


def _threads_with_users_code(pid: int) -> list[int]:
    if len(kernel.tasks_of(pid)) == 1:
        return []
    with contextlib.suppress(RaydbgError):  # The recorder then says why, or has more luck.
        sightings = outside.look(pid)
        return [found.ident for found in sightings if not all(frame.library for frame in found.thread.frames)]
    return []


def _tasks_by_own_number(process: Process) -> dict[int, int]:
    """In a container, a process has other numbers for its threads than we see."""
    tasks = [] if process.has_ended() else kernel.tasks_of(process.pid)
    if process.own_pid == process.pid:
        return dict(zip(tasks, tasks))
    return {kernel.own_number(process.pid, task): task for task in tasks}


def _spans(pid: int, track: Track, folder: Folder) -> list[Span]:
    numbers = {
        stack: folder.add(py_spy.locations_of(pid, stack)[-_MOST_FRAMES:])
        for stack in {stack for _, stack in track.changes}
    }
    pairs = zip(track.changes, track.changes[1:])
    return [Span(numbers[stack], start, following - start) for (start, stack), (following, _) in pairs]


def _from_inside(process: Process, options: RecordOptions, end: float, rate: int, poller: Poller) -> Recordings:
    own = replace(options, seconds=max(end - time.monotonic(), _LEAST_SECONDS), torch=[])
    own.timeline = [process.id] if process.id in options.timeline else []
    poller.tasks = list(dict.fromkeys([process.pid, *_unnamed_tasks(process)]))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(poller.poll_until, end, rate / 2)
        found = waking.ask_for(process, RECORD, own, own.seconds, WAKING_SECONDS)
    tasks = _tasks_by_own_number(process)
    for recording in found.processes:
        recording.process, recording.pid = process.id, process.pid
        for thread in recording.threads:
            thread.task = tasks.get(thread.task, 0)
        poller.add_to(recording)
    return found


def _unnamed_tasks(process: Process) -> list[int]:
    """The threads that may be Python's. Those of libraries mostly have names of their own."""
    name = kernel.read(process.pid, process.pid, "comm").strip()
    return [task for task, own_name in process.thread_names().items() if own_name == name]
