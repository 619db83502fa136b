"""Reads a process's stacks from outside, with py-spy. The result has the form that the process itself gives."""

from __future__ import annotations

import itertools
import json
import linecache
import os
import re
import shutil
import subprocess
import sysconfig
from typing import Any

from ..common import code_paths
from ..common.errors import ErrorCode, RaydbgError
from ..common.text import clip
from ..protocol.features.stuck.samples import Sample
from ..protocol.stacks import MOST_LOCALS, MOST_THREADS, VALUE_CHARS, Frame, Thread, frames_shown, threads_left_out
from ..worker_hook.core.inspection import kernel
from ..worker_hook.features.stuck import sampling

OUR_THREADS = "worker_hook/runtime/threads.py"  # Each thread of raydbg's starts in this file.
PAUSE = "worker_hook/core/pausing/pause.py"  # A paused thread has a frame of this file.
_TRIES = 5  # Without stopping the process, a read can catch it between two states.
_LOOKS = 15
_SECONDS = 20.0
_STANDARD_LIBRARY = re.compile(r".*/lib(?:64)?/python3\.\d+t?/")
_REFUSED = ("permission denied", "not permitted")
_NEXT_TIME = "next time start the job with PYTHONBREAKPOINT=raydbg.set_trace"
# An srun step or an ssh command seldom has the environment's programs on its PATH.
_PROGRAMS = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user"), *os.get_exec_path()]
_PY_SPY = shutil.which("py-spy", path=os.pathsep.join(_PROGRAMS))


class Forbidden(RaydbgError):
    """The site does not let one process read another."""


def stacks(pid: int, *, with_locals: bool = False, native: bool = False) -> list[Thread]:
    is_stopped = kernel.wait_of(pid, pid)[0] == "stopped"  # py-spy cannot unwind a stopped process's C frames.
    threads = [sighting.thread for sighting in look(pid, with_locals=with_locals, native=native and not is_stopped)]
    if threads and is_stopped:
        threads[0].frames.append(Frame("", 0, "(stopped by a signal or a debugger)"))
    if left_out := len(threads[MOST_THREADS:]):
        threads[MOST_THREADS:] = [threads_left_out(left_out, "thread", f"past the first {MOST_THREADS}")]
    return threads


def sample(pid: int, seconds: float, *, native: bool = False) -> Sample:
    """Sample the threads. A thread that keeps the GIL on one line counts as moving if its variables change."""
    sampler = sampling.Sampler(pid)
    before = look(pid, with_locals=True)
    sampler.note_variables(before)
    sampler.watch(lambda: look(pid, native=native), seconds, _LOOKS)
    if any(thread.ran for thread in sampler.threads.values()):
        after = look(pid, with_locals=True)
        sampler.note_variables(after)
        earlier = {sighting.ident: sighting.thread.frames for sighting in before}
        for sighting in after:
            if sighting.ident in sampler.threads and earlier.get(sighting.ident) != sighting.thread.frames:
                for place in sampler.threads[sighting.ident].places:
                    place.holds_gil = False
    for thread in sampler.threads.values():
        if frame := sampling.only_line_of(thread):
            thread.source = clip(linecache.getline(f"/proc/{pid}/root{frame.file}", frame.line).strip(), 200)
    return sampler.result(from_inside=False)


def innermost_libraries(pid: int) -> list[str]:
    """The files of the C frames that the main thread's last Python frame has led to."""
    main = next((thread for thread in _dump(pid, ["--native"]) if thread["os_thread_id"] == pid), None)
    if main is None:
        raise RaydbgError("py-spy does not find its main thread")
    return [os.path.basename(frame["module"]) for frame in itertools.takewhile(_is_native, main["frames"])]


def look(pid: int, *, with_locals: bool = False, native: bool = False) -> list[sampling.Sighting]:
    """Read the threads once. The oldest thread comes first."""
    options = ["--native" if native else "--nonblocking"]
    if with_locals:
        options.append("--locals")
    dumps = _dump(pid, options)
    dumps.sort(key=lambda dump: (dump["os_thread_id"] != pid, dump["thread_name"] != "MainThread"))
    found = []
    for index, dump in enumerate(dumps):
        frames = dump["frames"][::-1]
        python = [frame for frame in frames if not _is_native(frame)]
        if python and not python[0]["filename"].endswith(OUR_THREADS):
            name = dump["thread_name"] or ("Thread" if index else "MainThread")
            paused = any(frame["filename"].endswith(PAUSE) for frame in python)
            thread = Thread(name, paused, _described(frames), holds_gil=dump["owns_gil"] and not paused)
            os_thread_id = dump["os_thread_id"] or (None if index else pid)
            found.append(sampling.Sighting(dump["thread_id"], os_thread_id, thread, _plain_values(thread)))
    return found


def _plain_values(thread: Thread) -> sampling.Variables:
    """The variables that py-spy shows as a whole number or a string."""
    return {
        (frame.function, name): text
        for frame in thread.frames
        for name, text in frame.locals.items()
        if text.isdecimal() or text.startswith("'")
    }


def py_spy() -> str:
    if _PY_SPY is None:
        raise Forbidden(f"py-spy is not installed there; pip install py-spy, or {_NEXT_TIME}")
    return _PY_SPY


def _dump(pid: int, options: list[str]) -> list[dict[str, Any]]:
    command = [py_spy(), "dump", "--json", "--pid", str(pid), *options]
    for _ in range(_TRIES):
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS)
        except subprocess.TimeoutExpired:
            raise RaydbgError("py-spy could not read it in time") from None
        if done.returncode == 0:
            return list(json.loads(done.stdout))
        error = error_from(pid, done.stderr + done.stdout)
        if isinstance(error, Forbidden) or error.code is ErrorCode.ENDED:
            break
    raise error


def error_from(pid: int, output: bytes) -> RaydbgError:
    """The error for a run of py-spy that has failed."""
    text = output.decode(errors="replace").strip()
    if any(words in text.lower() for words in _REFUSED):
        return Forbidden(why_forbidden())
    if not os.path.exists(f"/proc/{pid}/exe"):
        return RaydbgError("it has ended", ErrorCode.ENDED)
    return RaydbgError(f"py-spy cannot read it ({clip(text.partition(chr(10))[0], 200)})")


def why_forbidden(setting: str = "/proc/sys/kernel/yama/ptrace_scope") -> str:
    scope = "0"
    if os.path.exists(setting):
        with open(setting) as file:
            scope = file.read().strip()
    if scope == "0":
        return f"its container, or the process itself, forbids reading it (ptrace); add SYS_PTRACE, or {_NEXT_TIME}"
    opt_in = ", and RAYDBG_PTRACE=1 to let your other processes read it" if scope == "1" else ""
    return f"Yama forbids reading it (ptrace_scope is {scope}); {_NEXT_TIME}{opt_in}"


def _is_native(frame: dict[str, Any]) -> bool:
    return frame["module"] is not None and not frame["filename"].endswith((".py", ">"))


def _described(dumped: list[dict[str, Any]]) -> list[Frame]:
    """Convert py-spy's frames, leaving out raydbg's and those that only start the job's code."""
    ours = [index for index, frame in enumerate(dumped) if "/worker_hook/" in frame["filename"]]
    if any(dumped[index]["filename"].endswith(PAUSE) for index in ours):
        callers = [index for index in range(ours[-1]) if not _is_library(dumped[index]) and index not in ours]
        dumped = dumped[: callers[-1] + 1] if callers else dumped
    kept = [frame for frame in dumped if "/worker_hook/" not in frame["filename"]] or dumped
    first = next(
        (index for index, frame in enumerate(kept) if not (_is_native(frame) or is_plumbing(frame["filename"]))), 0
    )
    return frames_shown(kept[first:], _frame)


def _standard_library(file: str) -> str:
    found = _STANDARD_LIBRARY.match(file)
    return found[0] if found else "\0"


def is_library(file: str) -> bool:
    return code_paths.is_library(file, _standard_library(file))


def is_plumbing(file: str) -> bool:
    return code_paths.is_plumbing(file, _standard_library(file))


def _is_library(frame: dict[str, Any]) -> bool:
    return _is_native(frame) or is_library(frame["filename"])


def _frame(dumped: dict[str, Any]) -> Frame:
    is_native = _is_native(dumped)
    function = clip(dumped["name"], 200) if is_native else dumped["name"].rpartition(".")[2]
    frame = Frame(dumped["filename"], dumped["line"], function, _is_library(dumped), native=is_native)
    if not frame.library:
        shown = [local for local in dumped["locals"] or () if not local["name"].startswith("__")][:MOST_LOCALS]
        frame.locals = {local["name"]: _short_value(local["repr"] or "?") for local in shown}
    return frame


def _short_value(text: str) -> str:
    """Shorten py-spy's text of a value, and remove addresses, which would keep equal stacks from folding."""
    is_string = text.startswith('"') and text.endswith('"')
    return clip(repr(text[1:-1]) if is_string else re.sub(" at 0x[0-9a-f]+>", ">", text), VALUE_CHARS)
