"""Turns what the NaN check has found into a pause, unless its line is muted."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from ....common.text import clip, one_line
from ....protocol.ls_entry import place
from ...core.armed.host import Host
from ...core.inspection import frames
from ...core.pausing.skips import skips
from ...core.tracing.stop import Cause, Stop
from ...integrations import describe
from ...runtime import guard, settings

if TYPE_CHECKING:
    from ...runtime.guard import Resume, TraceFunction
    from .subscribers import NanReport


def pause(host: Host, finding: NanReport, jobs_tracer: TraceFunction, *, on_any_rank: bool = False) -> Resume | None:
    """Inside `guard.enter`."""
    frame, entry = finding.frame, describe.this_thread()
    site = (entry.job, clip(frames.file_of(frame), 1000), frames.line_of(frame))
    why = skips.value.reason_in_job(site) or (None if on_any_rank or settings.allows_rank(entry.rank) else "rank")
    if why is not None:
        skips.value.count_hit(site, why, None)
        if why == "rank":
            guard.warn(one_line(f"rank {entry.rank} passes a NaN at {place(*site[1:])}: RAYDBG_RANKS leaves it out"))
        return None
    header = "A NaN was found here."
    with guard.Contained("cannot describe the NaN"):
        header = clip(finding.describe(), 10_000)
    entry.process = host.id
    held = host.pause_of_this_thread(entry)
    held.note_jobs_tracer(jobs_tracer)
    stack = frames.stack_of(frame)
    beneath = frames.stack_of(sys._getframe())[len(stack) :]
    return held.hold(Stop(Cause.NAN, stack, header, raised_in=beneath, values=finding.values))
