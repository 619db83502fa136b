"""Reads a process's stacks from outside, with py-spy. They come out as the process itself would give them."""

from __future__ import annotations

import itertools
import json
import os
import re
import shutil
import subprocess
import sysconfig
from typing import Any

from ..common import code_paths
from ..common.errors import ErrorCode, RaydbgError
from ..common.formats import count
from ..common.text import clip
from ..protocol.features.stuck.samples import Sample
from ..protocol.stacks import Frame, Thread
from ..worker_hook.core.inspection import kernel
from ..worker_hook.features.stuck import sampling

_TRIES = 5  # Without stopping the process, a read can catch it between two states.
_LOOKS = 15
_SECONDS = 20.0
_MOST_THREADS, _MOST_FRAMES, _MOST_LOCALS, _VALUE_CHARS = 200, 100, 20, 80
_STANDARD_LIBRARY = re.compile(r".*/lib(?:64)?/python3\.\d+t?/")
_REFUSED = ("permission denied", "not permitted")
_NEXT_TIME = "next time start the job with PYTHONBREAKPOINT=raydbg.set_trace"
# An srun step or an ssh command seldom has the environment's programs on its PATH.
_PROGRAMS = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user"), *os.get_exec_path()]
_PY_SPY = shutil.which("py-spy", path=os.pathsep.join(_PROGRAMS))


class Forbidden(RaydbgError):
    """The site does not let one process read another."""


def stacks(pid: int, *, with_locals: bool = False, native: bool = False) -> list[Thread]:
    is_stopped = kernel.wait_of(pid, pid)[0] == "stopped"  # py-spy cannot unwind the C frames of such a one.
    threads = [each.thread for each in _look(pid, with_locals=with_locals, native=native and not is_stopped)]
    if threads and is_stopped:
        threads[0].frames.append(Frame("", 0, "(stopped by a signal or a debugger)"))
    if left_out := len(threads[_MOST_THREADS:]):
        note = f"({count(left_out, 'more thread')}, past the first {_MOST_THREADS})"
        threads[_MOST_THREADS:] = [Thread(note, False, [Frame("", 0, note)], left_out)]
    return threads


def sample(pid: int, seconds: float, *, native: bool = False) -> Sample:
    """A thread that stays on one line with the GIL has moved all the same if its variables have."""
    before = _look(pid, with_locals=True)
    sampled = sampling.sample(pid, lambda: _look(pid, native=native), seconds, _LOOKS)
    if any(place.holds_gil for thread in sampled.values() for place in thread.places):
        earlier = {each.ident: each.thread.frames for each in before}
        for ident, _, thread in _look(pid, with_locals=True):
            if ident in sampled and earlier.get(ident) != thread.frames:
                for place in sampled[ident].places:
                    place.holds_gil = False
    return Sample(list(sampled.values()), from_inside=False)


def innermost_libraries(pid: int) -> list[str]:
    """The files of the C frames that the main thread's last Python frame has led to."""
    main = next((each for each in _dump(pid, ["--native"]) if each["os_thread_id"] == pid), None)
    if main is None:
        raise RaydbgError("py-spy does not find its main thread")
    return [os.path.basename(each["module"]) for each in itertools.takewhile(_is_native, main["frames"])]


def _look(pid: int, *, with_locals: bool = False, native: bool = False) -> list[sampling.Sighting]:
    """The oldest thread comes first."""
    dumped = _dump(pid, ["--native" if native else "--nonblocking", *["--locals"] * with_locals])
    dumped.sort(key=lambda each: (each["os_thread_id"] != pid, each["thread_name"] != "MainThread"))
    found = []
    for index, each in enumerate(dumped):
        frames = each["frames"][::-1]
        python = [frame for frame in frames if not _is_native(frame)]
        if python and not python[0]["filename"].endswith("worker_hook/runtime/threads.py"):
            name = each["thread_name"] or ("Thread" if index else "MainThread")
            paused = any(frame["filename"].endswith("worker_hook/core/pausing/pause.py") for frame in python)
            thread = Thread(name, paused, _described(frames), holds_gil=each["owns_gil"] and not paused)
            found.append(sampling.Sighting(each["thread_id"], each["os_thread_id"] or (None if index else pid), thread))
    return found


def _dump(pid: int, options: list[str]) -> list[dict[str, Any]]:
    if _PY_SPY is None:
        raise Forbidden(f"py-spy is not installed there; pip install py-spy, or {_NEXT_TIME}")
    for _ in range(_TRIES):
        try:
            command = [_PY_SPY, "dump", "--json", "--pid", str(pid), *options]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS)
        except subprocess.TimeoutExpired:
            raise RaydbgError("py-spy could not read it in time") from None
        if done.returncode == 0:
            return list(json.loads(done.stdout))
        said = (done.stderr + done.stdout).decode(errors="replace").strip()
        if any(words in said.lower() for words in _REFUSED):
            raise Forbidden(why_forbidden())
        if not os.path.exists(f"/proc/{pid}/exe"):
            raise RaydbgError("it has ended", ErrorCode.ENDED)
    raise RaydbgError(f"py-spy cannot read it ({clip(said.partition(chr(10))[0], 200)})")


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
    """Without the frames that only start the job's code, and without ours."""
    ours = [index for index, each in enumerate(dumped) if "/worker_hook/" in each["filename"]]
    if any(dumped[index]["filename"].endswith("core/pausing/pause.py") for index in ours):
        callers = [index for index in range(ours[-1]) if not _is_library(dumped[index]) and index not in ours]
        dumped = dumped[: callers[-1] + 1] if callers else dumped
    kept = [each for each in dumped if "/worker_hook/" not in each["filename"]] or dumped
    first = next((index for index, each in enumerate(kept) if not (_is_native(each) or _is_plumbing(each))), 0)
    frames = list(map(_frame, kept[first:]))
    half, left_out = _MOST_FRAMES // 2, len(frames) - _MOST_FRAMES
    note = Frame("", 0, f"({count(left_out, 'more frame')})")
    return frames if left_out <= 0 else [*frames[:half], note, *frames[-half:]]


def _standard_library(file: str) -> str:
    found = _STANDARD_LIBRARY.match(file)
    return found[0] if found else "\0"


def _is_library(frame: dict[str, Any]) -> bool:
    return _is_native(frame) or code_paths.is_library(frame["filename"], _standard_library(frame["filename"]))


def _is_plumbing(frame: dict[str, Any]) -> bool:
    return code_paths.is_plumbing(frame["filename"], _standard_library(frame["filename"]))


def _frame(dumped: dict[str, Any]) -> Frame:
    is_native = _is_native(dumped)
    function = clip(dumped["name"], 200) if is_native else dumped["name"].rpartition(".")[2]
    frame = Frame(dumped["filename"], dumped["line"], function, _is_library(dumped), native=is_native)
    if not frame.library:
        shown = [each for each in dumped["locals"] or () if not each["name"].startswith("__")][:_MOST_LOCALS]
        frame.locals = {each["name"]: _glance(each["repr"] or "?") for each in shown}
    return frame


def _glance(text: str) -> str:
    """Without addresses, which would keep equal stacks from folding."""
    is_string = text.startswith('"') and text.endswith('"')
    return clip(repr(text[1:-1]) if is_string else re.sub(" at 0x[0-9a-f]+>", ">", text), _VALUE_CHARS)
