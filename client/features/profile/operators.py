"""What torch's profiler has recorded, in a few sentences."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ....common.text import clip
from ....protocol.features.profile import Operators
from . import groups
from .profiled import Profiled

_NAMED = 3
_MOST_REASONS = 3


def sentences_on(processes: Sequence[Profiled]) -> list[str]:
    recorded = [(process, found) for process in processes if (found := process.operators) and found.starts]
    sentences = []
    if recorded:
        on_host: Counter[str] = Counter()
        on_gpu: Counter[str] = Counter()
        for _, found in recorded:
            _add_own_times(found, on_host, on_gpu)
        events, seconds = sum(len(found.starts) for _, found in recorded), min(found.seconds for _, found in recorded)
        who = groups.name_of([process for process, _ in recorded])
        sentences.append(f"torch's profiler recorded {events:,} events in {who}, over {seconds:.1f}s.")
        sentences += [
            _on_costliest(what, times) for what, times in (("operators", on_host), ("kernels", on_gpu)) if times
        ]
    reasons: dict[str, list[Profiled]] = {}
    for process in processes:
        if why := process.why_no_operators:
            reasons.setdefault(f"did not run in {{}}: {why}", []).append(process)
        elif process.operators is not None and process.operators.ended_early:
            reasons.setdefault(f"stopped early in {{}}: {process.operators.ended_early}", []).append(process)
    for reason, members in list(reasons.items())[:_MOST_REASONS]:
        sentences.append(f"torch's profiler {reason.replace('{}', groups.name_of(members), 1)}.")
    if not sentences and any(process.operators is not None for process in processes):
        sentences.append("torch's profiler recorded nothing: no process ran an operator.")
    return sentences


def _add_own_times(found: Operators, on_host: Counter[str], on_gpu: Counter[str]) -> None:
    """Each operator's time, without that of the operators which it calls."""
    is_host = [track.startswith("thread") for track in found.tracks]
    open_events: list[tuple[int, int, str]] = []  # Each one's track, end and name.
    events = zip(found.track_of, found.starts, found.durations, found.name_of)
    for track, start, duration, name in sorted(events, key=lambda event: (event[0], event[1], -event[2])):
        times = on_host if is_host[track] else on_gpu
        while open_events and (open_events[-1][0] != track or open_events[-1][1] <= start):
            open_events.pop()
        if open_events:
            times[open_events[-1][2]] -= duration
        times[found.names[name]] += duration
        open_events.append((track, start + duration, found.names[name]))


def _on_costliest(what: str, times: Counter[str]) -> str:
    total = max(1, sum(times.values()))
    named = ", ".join(f"{clip(name, 60)} ({time / total:.0%})" for name, time in times.most_common(_NAMED))
    return f"The costliest {what}: {named}."
