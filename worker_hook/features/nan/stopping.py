"""Turns what the NaN check has found into a pause, unless its line is muted."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from ....common.text import clip
from ...core.inspection import frames
from ...core.process import stopping
from ...core.tracing.stop import Cause, Stop
from ...integrations import describe
from ...runtime import guard

if TYPE_CHECKING:
    from ...runtime.guard import Resume, TraceFunction
    from .subscribers import NanReport


def pause(report: NanReport, jobs_tracer: TraceFunction, *, obeys_ranks: bool = True) -> Resume | None:
    """Pause at the NaN. Call this inside `guard.enter`."""
    if stopping.is_skipped(describe.this_thread(), report.frame, obeys_ranks=obeys_ranks, what="a NaN at "):
        return None
    note = "A NaN was found here."
    with guard.Contained("cannot describe the NaN"):
        note = clip(report.describe(), 10_000)
    stack = frames.stack_of(report.frame)
    beneath = frames.stack_of(sys._getframe())[len(stack) :]
    stop = Stop(Cause.CHECK, stack, note, raised_in=beneath, values=report.values, reason="nan", note=note)
    return stopping.stop_here(stop, jobs_tracer)
