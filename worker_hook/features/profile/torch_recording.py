"""Records torch's operators for some seconds, in windows so short that their events cannot fill the job's memory."""

from __future__ import annotations

import contextlib
import os
import time
from collections import Counter

from ....common.errors import RaydbgError
from ....protocol.features.profile import Operators, TorchOptions
from ...core.inspection import frames, kernel
from ...integrations.torch import profiler_adapter
from ...runtime import live_frames, threads
from . import torch_session
from .torch_session import Session

# Of the thread's time on a core. A loop of tiny operators makes 650,000 events in a second, which take 1.8 kB each.
_WINDOW_SECONDS = 0.2
_CHECK_SECONDS = 0.5
_LONGEST_SCRIPT_NS = 20_000_000
_NO_CHANCE = "its thread did not come to a line of your code, between two operators, in that time"
_POLL_SECONDS = 0.02
_STARTING_SECONDS, _STOPPING_SECONDS = 15.0, 3.0
_LOOKS_FOR_THE_THREAD = 10


class _Columns:
    def __init__(self, most_events: int) -> None:
        self.operators = Operators(time.time())
        self._most_events = most_events
        self._names: dict[str, int] = {}
        self._tracks: dict[str, int] = {}

    @property
    def is_full(self) -> bool:
        return len(self.operators.starts) >= self._most_events

    def take_results(self, session: Session) -> None:
        found, began_ns = self.operators, int(self.operators.began * 1e9)
        while session.results:
            for event in profiler_adapter.events_in(session.results.popleft()):
                if not self.is_full:
                    found.name_of.append(self._names.setdefault(event.name, len(self._names)))
                    found.track_of.append(self._tracks.setdefault(event.track, len(self._tracks)))
                    start = (event.start_ns - began_ns) // 1000
                    found.starts.append(start)
                    found.durations.append((event.start_ns + event.duration_ns - began_ns) // 1000 - start)
        found.names, found.tracks = list(self._names), list(self._tracks)


def take(options: TorchOptions) -> Operators:
    if not profiler_adapter.is_loaded():
        raise RaydbgError("it does not use torch")
    if profiler_adapter.is_jobs_own_in_use():
        raise RaydbgError(torch_session.JOBS_OWN)

    session = Session(_thread_that_runs_torch())
    torch_session.current.value.append(session)
    with threads.exit_waits(), contextlib.closing(session):
        if torch_session.current.value[0] is not session:
            raise RaydbgError("another `profile --torch` is at work in it")
        return _record(session, options)


def _record(session: Session, options: TorchOptions) -> Operators:
    _check_scripts(session, time.monotonic() + _STARTING_SECONDS)
    end = time.monotonic() + options.seconds
    columns, began = _Columns(options.most_events), time.monotonic()
    _start(session, end)
    while _await_window(session, end) and not columns.is_full:
        session.switch(end - time.monotonic())
        columns.take_results(session)
    found = columns.operators
    found.seconds, found.ended_early = max(0.0, min(time.monotonic(), end) - began), session.why_ended
    if not session.end(torch_session.FINISHED, _STOPPING_SECONDS):
        found.ended_early = "its last operators did not end in time"
    if not threads.is_exiting():
        columns.take_results(session)
    if columns.is_full:
        found.seconds, found.ended_early = max(found.starts) / 1e6, f"it had made {options.most_events:,} events"
    return found


def _start(session: Session, end: float) -> None:
    if not session.switch(end - time.monotonic()):
        raise RaydbgError(_NO_CHANCE)
    if session.why_ended:
        raise RaydbgError(session.why_ended)


def _check_scripts(session: Session, end: float) -> None:
    """The profiler cannot be stopped inside TorchScript, whose loops make millions of events in a second."""
    _start(session, end)
    _await_window(session, time.monotonic() + _CHECK_SECONDS)
    _start(session, end)
    session.only_scripts = False
    while session.results:
        if any(call.duration_ns > _LONGEST_SCRIPT_NS for call in profiler_adapter.events_in(session.results.popleft())):
            raise RaydbgError("it makes long calls of TorchScript, whose events could fill its memory")


def _await_window(session: Session, end: float) -> bool:
    """Wait until the thread has computed for a window's time, or has forked. False if the recording is over first."""

    def clock() -> float:
        on_a_core = _cpu_seconds(session.ident)
        return time.monotonic() if on_a_core is None else on_a_core

    began = clock()
    while time.monotonic() < end and not (session.why_ended or threads.is_exiting()):
        time.sleep(_POLL_SECONDS)
        if clock() > began + _WINDOW_SECONDS or not session.is_on:
            return not session.why_ended
    return False


def _thread_that_runs_torch() -> int:
    """Of the threads that run the user's code, that which is most often in torch's. Otherwise the busiest."""
    seen = Counter(_threads_in_torch())
    before = {ident: _cpu_seconds(ident) or 0.0 for ident in seen}
    for _ in range(_LOOKS_FOR_THE_THREAD):
        time.sleep(0.005)
        seen.update(_threads_in_torch())
    if not seen:
        raise RaydbgError("it runs none of your code")
    return max(seen, key=lambda ident: (seen[ident], (_cpu_seconds(ident) or 0.0) - before.get(ident, 0.0)))


def _cpu_seconds(ident: int) -> float | None:
    task = threads.native_id(ident)
    return None if task is None else kernel.cpu_seconds(os.getpid(), task)


def _threads_in_torch() -> dict[int, int]:
    """For each thread with code of the user's, 1 if it is in torch now, and else 0."""
    found = {}
    for thread, innermost in threads.of_the_job():
        stack = list(live_frames.outward(innermost))
        if any(map(frames.is_users, stack)):
            found[thread.ident] = int(any(map(profiler_adapter.is_in_torch, stack)))
    return found
