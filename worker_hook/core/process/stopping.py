"""The one decision whether a thread stops, and the one path by which it then gets its pause.

RAYDBG_RANKS applies to what the job itself asks for, in its code or its variables. What a client arms has a selector of
its own, and must be able to reach any rank of a job that cannot be restarted.
"""

from __future__ import annotations

import os
from types import FrameType
from typing import TYPE_CHECKING

from ....common.text import clip, one_line
from ....protocol.ls_entry import Entry, Site, place
from ....protocol.messages import SkipReason
from ...integrations import describe
from ...runtime import guard, settings
from ..inspection import frames
from ..pausing import timed_out
from ..pausing.pause import Pause
from ..pausing.skips import skips
from ..tracing.stop import Stop
from . import current

if TYPE_CHECKING:
    from ...runtime.guard import Resume, TraceFunction


def site_of(job: str, frame: FrameType) -> Site:
    return job, clip(frames.file_of(frame), 1000), frames.line_of(frame)


def is_left_out_by_rank() -> bool:
    return "RAYDBG_RANKS" in os.environ and not settings.allows_rank(describe.this_thread().rank)


def why_skipped(site: Site, *, obeys_ranks: bool, timeout_key: Site | str | None) -> SkipReason | None:
    """Why this thread is not to stop here, or None if it is.

    `timeout_key` is what the job's processes note when nobody comes to this stop: the site, or an armed breakpoint's
    id. Looking for that note reads files, and may ask Ray. An editor's breakpoints have none.
    """
    if (reason := skips.value.reason(site)) is not None:
        return reason
    if obeys_ranks and is_left_out_by_rank():
        return SkipReason.RANK
    if timeout_key is None or not timed_out.is_noted(site[0], timeout_key):
        return None
    if timeout_key == site:
        skips.value.mute(site, SkipReason.TIMED_OUT)
    return SkipReason.TIMED_OUT


def is_skipped(entry: Entry, frame: FrameType, *, obeys_ranks: bool, what: str = "") -> bool:
    """Whether to skip a stop that is not from the table of breakpoints. A skipped stop is counted.

    `what` names the stop in the log, as "a NaN at ". Without it, the stop is a call of `breakpoint()`, whose next hits
    are then skipped without entering raydbg.
    """
    site = site_of(entry.job, frame)
    if (reason := why_skipped(site, obeys_ranks=obeys_ranks, timeout_key=site)) is None:
        return False
    skips.value.count_hit(site, reason, None if what else frame)
    if reason is SkipReason.RANK:
        guard.warn(one_line(f"rank {entry.rank} passes {what}{place(*site[1:])}, since RAYDBG_RANKS leaves it out"))
    return True


def stop_here(stop: Stop, jobs_tracer: TraceFunction, labels: dict[str, str] | None = None) -> Resume:
    """Pause this thread until something says how to resume. Its entry gets these labels."""
    entry = describe.this_thread()
    entry.labels.update(labels or {})
    return pause_of_this_thread(entry, jobs_tracer).hold(stop)


def pause_of_this_thread(entry: Entry, jobs_tracer: TraceFunction) -> Pause:
    debugger = current.debugger()
    entry.process = debugger.id
    pause = debugger.pause_of_this_thread(entry)
    pause.note_jobs_tracer(jobs_tracer)
    return pause
