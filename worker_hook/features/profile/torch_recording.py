"""Records torch's operators for some seconds, in windows so short that their events cannot fill the job's memory."""

from __future__ import annotations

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
_POLL_SECONDS = 0.02
_STOPPING_SECONDS = 3.0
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

    def hold_exit() -> None:
        """Python's exit now waits for this thread, which may be inside torch."""

    session = Session(_thread_that_runs_torch())
    torch_session.current.value.append(session)
    threads.at_exit(hold_exit)
    try:
        if torch_session.current.value[0] is not session:
            raise RaydbgError("another `profile --torch` is at work in it")
        return _record(session, options)
    finally:
        session.close()
        threads.not_at_exit(hold_exit)


def _record(session: Session, options: TorchOptions) -> Operators:
    columns = _Columns(options.most_events)
    began = time.monotonic()
    end = began + options.seconds

    def clock() -> float:
        on_a_core = _cpu_seconds(session.ident)
        return time.monotonic() if on_a_core is None else on_a_core

    if not session.switch(options.seconds):
        raise RaydbgError("it ran none of your code in that time")
    if session.why_ended and not session.results:
        raise RaydbgError(session.why_ended)
    window_began = clock()
    while time.monotonic() < end and not (session.why_ended or columns.is_full or threads.is_exiting()):
        time.sleep(_POLL_SECONDS)
        is_due = clock() > window_began + _WINDOW_SECONDS or not session.is_on  # A fork stops it.
        if is_due and session.switch(end - time.monotonic()):
            window_began = clock()
            columns.take_results(session)
    found = columns.operators
    found.seconds, found.ended_early = min(time.monotonic() - began, options.seconds), session.why_ended
    if not session.end(torch_session.FINISHED, _STOPPING_SECONDS):
        found.ended_early = "its last operators did not end in time"
    if not threads.is_exiting():
        columns.take_results(session)
    if columns.is_full:
        found.seconds, found.ended_early = max(found.starts) / 1e6, f"it had made {options.most_events:,} events"
    return found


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
