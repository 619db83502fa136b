"""Facts about stack frames: whose code they run, and where they are."""

from __future__ import annotations

import os
import sys
from functools import lru_cache
from types import CodeType, FrameType, TracebackType

from ....common import code_paths
from ....common.text import clip
from ...cpython.code_objects import SUSPENDABLE
from ...cpython.code_objects import is_ours as is_ours
from ...integrations.cloudpickle import sent_code
from ...integrations.torch import dynamo_adapter
from ...runtime import libraries, live_frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ....protocol.ls_entry import Entry

_TEST_RUNNERS = ("_pytest.", "pluggy.", "unittest.case", "pytest_timeout")
_VARARGS, _VARKEYWORDS = 0x04, 0x08

RAYDBG_FOLDER = __file__.rpartition("/worker_hook/")[0] + "/"


def traceback_entries(traceback: TracebackType | None) -> list[tuple[FrameType, int]]:
    entries = []
    while traceback is not None:
        entries.append((traceback.tb_frame, traceback.tb_lineno))
        traceback = traceback.tb_next
    return entries


@lru_cache(maxsize=4096)
def is_library(file: str) -> bool:
    return libraries.is_library(file)


def is_users(frame: FrameType) -> bool:
    return not is_library(frame.f_code.co_filename) and not is_ours(frame)


def is_written_by_user(frame: FrameType) -> bool:
    return not is_ours(frame) and is_users_file(sent_code.file_of(frame.f_code))


def is_users_file(file: str) -> bool:
    """Whether the file is neither a library's nor generated, as a dataclass's `__init__` is."""
    return not is_library(file) and (not file.startswith("<") or code_paths.is_cell(file))


def is_generated(frame: FrameType) -> bool:
    """Whether the code has no file, as a dataclass's `__init__`. A program that is given with `-c` does not count."""
    file = frame.f_code.co_filename
    if not file.startswith("<") or code_paths.is_cell(file) or file in (sent_code.NO_FILE, "<stdin>"):
        return False
    *_, outermost = live_frames.outward(frame)
    return outermost.f_code.co_filename != file or frame.f_globals is not outermost.f_globals


def is_plumbing(frame: FrameType) -> bool:
    return code_paths.is_plumbing(frame.f_code.co_filename, libraries.STANDARD_LIBRARY) or is_ours(frame)


def trimmed(stack: list[tuple[FrameType, int]]) -> list[tuple[FrameType, int]]:
    """A stack, oldest first, without our frames and without the plumbing beneath the job's first frame."""
    kept = [(frame, line) for frame, line in stack if not is_ours(frame)] or stack
    # A function that Dynamo has split shows once, as its last part.
    kept = [
        caller for caller, callee in zip(kept, kept[1:]) if not dynamo_adapter.is_continuation(callee[0].f_code)
    ] + kept[-1:]
    first = next((index for index, (frame, _) in enumerate(kept) if not is_plumbing(frame)), 0)
    return kept[first:]


def stack_of(frame: FrameType) -> list[tuple[FrameType, int]]:
    return trimmed([(caller, line_of(caller)) for caller in live_frames.outward(frame)][::-1])


def callers_of(traceback: TracebackType) -> list[tuple[FrameType, int]]:
    """The frames that an exception has not reached, oldest first."""
    return [(caller, line_of(caller)) for caller in live_frames.outward(traceback.tb_frame.f_back)][::-1]


def without_test_runner(stack: list[tuple[FrameType, int]]) -> list[tuple[FrameType, int]]:
    return [entry for entry in stack if not str(entry[0].f_globals.get("__name__")).startswith(_TEST_RUNNERS)] or stack


def file_of(frame: FrameType) -> str:
    return sent_code.file_of(frame.f_code)


def name_of(frame: FrameType) -> str:
    return dynamo_adapter.name_of(frame.f_code)


def line_of(frame: FrameType) -> int:
    if sys.version_info < (3, 10):  # There, f_lineno goes stale while f_trace is set.
        import dis

        starts = [line for offset, line in dis.findlinestarts(frame.f_code) if offset <= frame.f_lasti]
        return starts[-1] if starts else frame.f_code.co_firstlineno
    return frame.f_lineno or frame.f_code.co_firstlineno


def set_place(entry: Entry, frame: FrameType, line: int) -> None:
    entry.file, entry.line, entry.function = clip(file_of(frame), 1000), line, clip(name_of(frame), 200)


def arguments_of(code: CodeType) -> tuple[str, ...]:
    starred = bool(code.co_flags & _VARARGS) + bool(code.co_flags & _VARKEYWORDS)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]


def can_suspend(frame: FrameType) -> bool:
    return bool(frame.f_code.co_flags & SUSPENDABLE)


def is_suspending(frame: FrameType) -> bool:
    """At a return event: whether the frame only yields or awaits."""
    if not can_suspend(frame):
        return False
    import dis

    code, offset = frame.f_code.co_code, frame.f_lasti
    following = dis.opname[code[offset + 2]] if offset + 2 < len(code) else ""
    return dis.opname[code[offset]] in ("YIELD_VALUE", "RESUME") or following == "YIELD_FROM"


def is_unwinding(frame: FrameType) -> bool:
    """At a return event: whether an exception leaves the frame."""
    import dis

    return not (is_suspending(frame) or dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN_"))


def innermost_users(frame: FrameType) -> FrameType:
    return next((caller for caller in live_frames.outward(frame) if is_users(caller)), frame)


def blocked_in(frame: FrameType) -> str:
    """Says where a thread that runs no line of the user's code is."""
    shown = innermost_users(frame)
    place = f"{os.path.basename(file_of(shown))}:{line_of(shown)}"
    inside = "" if shown is frame else f", inside {frame.f_code.co_name}()"
    return f"it is blocked in a C call or a library at {place}{inside}"


def cause_of(error: BaseException) -> BaseException | None:
    if error.__cause__ is not None or error.__suppress_context__:
        return error.__cause__
    return error.__context__
