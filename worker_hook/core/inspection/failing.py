"""Tells a failure of the job from an error that is none, or that the job may well handle."""

from __future__ import annotations

import sys

from ...integrations import launchers
from ...runtime import guard, live_frames, output_reader
from . import frames


def is_failure(error: BaseException | None, *, is_main_program: bool) -> bool:
    """For an error that is leaving a training function or a program. A launcher's only repeats a rank's."""
    if not isinstance(error, Exception) or guard.is_abort(error) or launchers.has_raised(error):
        return False
    if isinstance(error, StopIteration) and not is_main_program:  # That is how Tune ends a trial.
        return False
    return not all(frames.is_plumbing(frame) for frame, _ in frames.traceback_entries(error.__traceback__))


def is_a_jobs_child() -> bool:
    """Whether the job has started this process itself, and may well handle its failure. A rank is no such child."""
    names = {(frame.f_globals.get("__name__"), frame.f_code.co_name) for frame in live_frames.outward(sys._getframe())}
    if ("torch.multiprocessing.spawn", "_wrap") in names:
        return False
    return ("multiprocessing.process", "_bootstrap") in names or output_reader.is_the_job()
