"""A profile in Chrome's trace format, with a track for each rank. A rank's threads and workers lie within its track."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ....protocol.features.profile import Operators
from . import groups
from .profiled import Profiled, ProfiledThread
from .stacks import Function

Event = dict[str, Any]
_GAP_MICROSECONDS = 100  # A longer time between two stacks was not recorded.


def render(processes: Sequence[Profiled]) -> str:
    zero = min(recording.began for process in processes for recording in process.recordings)
    zero = min([zero, *(found.began for process in processes if (found := process.operators) and found.starts)])
    shown = set(processes)
    events: list[Event] = []
    tops = [process for process in processes if not (process.is_helper and process.parent in shown)]
    for pid, top in enumerate(tops, 1):
        name = f"{groups.name_of([top])} on {top.entry.host}"
        events += [
            _metadata("process_name", pid, 0, name=name),
            _metadata("process_sort_index", pid, 0, sort_index=pid),
        ]
        for tid, (title, slices) in enumerate(_threads_of(top, zero), 1):
            tid += pid * 10_000  # Perfetto wants a thread's number to be unique in the whole trace.
            events += [
                _metadata("thread_name", pid, tid, name=title),
                _metadata("thread_sort_index", pid, tid, sort_index=tid),
            ]
            events += [{**event, "ph": "X", "pid": pid, "tid": tid} for event in slices]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}, separators=(",", ":"))


def _metadata(kind: str, pid: int, tid: int, **arguments: object) -> Event:
    return {"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": arguments}


def _threads_of(top: Profiled, zero: float) -> Iterator[tuple[str, list[Event]]]:
    for thread in sorted(top.time_uses, key=lambda thread: thread is not top.work_thread):
        yield thread.name, _calls_of(thread, zero)
    if (found := top.operators) is not None:
        for index, track in enumerate(found.tracks):
            yield f"torch: {track}", _operators_on(index, found, zero)
    for child in top.descendants():
        if child.is_helper:
            yield f"worker (pid {child.entry.pid})", _calls_of(child.work_thread, zero)


def _calls_of(thread: ProfiledThread, zero: float) -> list[Event]:
    """A function that stays on the stack from one sample to the next is taken for one call."""
    events: list[Event] = []
    running: list[tuple[Function, Event]] = []
    last_end = 0
    for began, seconds, stack in thread.timeline:
        start, end = round((began - zero) * 1e6), round((began + seconds - zero) * 1e6)
        if start > last_end + _GAP_MICROSECONDS:
            running.clear()
        start = last_end if running else max(start, last_end)
        last_end = max(end, start + 1)
        for depth, frame in enumerate(stack.frames):
            function = Function.at(frame)
            if depth == len(running) or running[depth][0] != function:
                category = "library" if frame.library else "user"
                events.append({"name": function.title, "cat": category, "ts": start, "args": {"file": function.file}})
                running[depth:] = [(function, events[-1])]
            event = running[depth][1]
            event["dur"] = last_end - event["ts"]
        del running[len(stack.frames) :]
    return events


def _operators_on(track: int, found: Operators, zero: float) -> list[Event]:
    offset = round((found.began - zero) * 1e6)
    category = "cpu_op" if found.tracks[track].startswith("thread") else "kernel"
    return [
        {"name": found.names[name], "cat": category, "ts": offset + start, "dur": duration}
        for name, its_track, start, duration in zip(found.name_of, found.track_of, found.starts, found.durations)
        if its_track == track
    ]
