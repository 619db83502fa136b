"""Knows the frames of libraries that catch any error only to report it, or to raise it again in another place."""

from __future__ import annotations

from types import FrameType

from ..runtime import job, libraries, live_frames

_ENDS_OF_PROGRAMS = {("multiprocessing.process", "_bootstrap"), ("threading", "_bootstrap_inner")}
_PASS_ON = {
    ("asyncio.events", "_run"),
    ("hydra._internal.utils", "run_and_report"),
    ("hydra.core.utils", "run_job"),
    ("torch.distributed.elastic.multiprocessing.errors", "wrapper"),
    ("torch.multiprocessing.spawn", "_wrap"),
    ("torch.utils.data._utils.worker", "_worker_loop"),
}


def _name_of(frame: FrameType) -> tuple[object, str]:
    return frame.f_globals.get("__name__"), frame.f_code.co_name


def is_end_of_program(frame: FrameType) -> bool:
    """Whether an error that comes this far ends a thread or a child process."""
    return _name_of(frame) in _ENDS_OF_PROGRAMS


def passes_error_on(frame: FrameType) -> bool:
    """That includes Ray's frames beneath a task, which hand its error to the caller."""
    if _name_of(frame) in _PASS_ON:
        return True
    is_rays = str(frame.f_globals.get("__name__")).startswith("ray.")
    return is_rays and all(map(_is_not_users, live_frames.outward(frame)))


def keeps_error_for_later(frame: FrameType) -> bool:
    """Whether this runs an asyncio task whose error is for whoever awaits it. The main one, and Ray's, are not."""
    if _name_of(frame) != ("asyncio.events", "_run"):
        return False
    task = job.peek("asyncio", "current_task")()
    if task is None:
        return True
    is_main = any(
        getattr(callback, "__name__", "") == "_run_until_complete_cb" for callback, _ in task._callbacks or ()
    )
    return not (is_main or "run_async_func" in getattr(task.get_coro(), "__qualname__", ""))


def _is_not_users(frame: FrameType) -> bool:
    return libraries.is_library(frame.f_code.co_filename) or "__raydbg__" in frame.f_builtins
