"""Finds out whether a job means to pause: from its settings, or from a call such as `breakpoint()` in its own code."""

from __future__ import annotations

import os
import sys

from .. import UNDER_RUN
from ..integrations.cloudpickle import sent_code
from ..integrations.ray import adapter
from ..runtime import guard, job, libraries, live_frames, settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import CodeType

_PAUSING_CALLS = ("breakpoint", "set_trace", "sset_trace", "set_trace_async", "catch_nan")
_LARGEST_FILE = 4 << 20
_read_files: set[str] = set()  # Files that have been read, and have no such call.
_told_ray_jobs: set[str | None] = set()


def find() -> str:
    """Why this job means to pause, or "" if nothing says so. Call it on the thread that sets a process group up."""
    if UNDER_RUN in os.environ:
        return "it is under `raydbg run`"
    values = {
        "RAYDBG_PEER_GRACE": os.environ.get("RAYDBG_PEER_GRACE", "").strip(),
        "RAYDBG_BREAK": settings.breakpoints(),
        "RAYDBG_POST_MORTEM": settings.post_mortem(),
        "RAYDBG_NAN": settings.nan(),
        "RAYDBG_RETRY": settings.retry(),
    }
    for name, value in values.items():
        if value:
            return f"{name} is set"
    if not settings.takes_breakpoints():
        return ""
    files = [job.peek(module, "__file__") for module in list(sys.modules)]
    return _in_files(files) or _in_running_code() or _heard_from_ray()


def find_in_import(name: str, path: Iterable[object] | None) -> str:
    """Like `find`, for a module that is about to be imported. `path` is its package's."""
    try:
        folders = [f"{os.path.abspath(folder)}/" for folder in path or sys.path if type(folder) is str]
    except OSError:  # The working folder has been deleted.
        return ""
    stems = [folder + name.rpartition(".")[2] for folder in folders if not libraries.is_library(folder)]
    return _in_files(file for stem in stems for file in (f"{stem}.py", f"{stem}/__init__.py"))


def tell_ray_workers(code: CodeType) -> None:
    """Tell the workers if a function that Ray is pickling may pause. Ray Train sets groups up before they get it."""
    if (reason := _in_code(code)) and (key := adapter.job_key()) and key not in _told_ray_jobs:
        _told_ray_jobs.add(key)
        adapter.kv_put(_ray_key(), reason)


def _heard_from_ray() -> str:
    with guard.Contained("cannot ask Ray whether the job has a breakpoint"):
        return (adapter.is_worker() and adapter.kv_get(_ray_key())) or ""
    return ""


def _ray_key() -> str:
    return f"means_to_pause:{adapter.job_id()}"


def _in_running_code() -> str:
    """Search this thread's stack, since a script may be in no module, and a function that was pickled in no file."""
    for frame in live_frames.outward(sys._getframe()):
        code = frame.f_code
        if "__raydbg__" in frame.f_builtins or libraries.is_library(code.co_filename):
            continue
        if os.path.isfile(code.co_filename):
            reason = _in_files([code.co_filename])
        elif code.co_filename == sent_code.NO_FILE and (sent := sent_code.find(code)) is not None:
            reason = _in_source(sent.file, "".join(sent.lines).encode("utf-8", "replace"))
        else:
            reason = _in_code(code)
        if reason:
            return reason
    return ""


def _in_code(code: CodeType) -> str:
    codes = [code]
    for inner in codes:
        for name in _PAUSING_CALLS:
            if name in inner.co_names:
                return "" if libraries.is_library(code.co_filename) else f"{inner.co_name} calls {name}()"
        codes += [constant for constant in inner.co_consts if type(constant) is type(code)]
    return ""


def _in_files(files: Iterable[object]) -> str:
    our_folder = __file__.rpartition("/worker_hook/")[0] + "/"
    for file in files:
        if type(file) is not str or file in _read_files or not file.endswith(".py"):
            continue
        if not (libraries.is_library(file) or file.startswith(our_folder)) and os.path.isfile(file):
            try:
                with open(file, "rb") as source:
                    text = source.read(_LARGEST_FILE)
            except OSError:
                continue
            if reason := _in_source(file, text):
                return reason
            _read_files.add(file)
    return ""


def _in_source(file: str, text: bytes) -> str:
    """Describe a pausing call in this source, if it has one. A comment or a string does not count."""
    if not any(name.encode() in text for name in _PAUSING_CALLS):
        return ""
    import ast

    try:
        calls = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)]
    except (SyntaxError, ValueError, RecursionError):  # The file has changed since it was loaded.
        return ""
    for call in calls:
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
        if name in _PAUSING_CALLS:
            return f"{os.path.basename(file)}:{call.lineno} calls {name}()"
    return ""
