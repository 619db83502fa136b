"""Debugging in the process's own terminal, with ordinary pdb."""

from __future__ import annotations

import os
import re
import select
import sys
from typing import Any

from ....protocol.ls_entry import Entry
from ... import TERMINAL_OWNER, UNDER_RUN
from ...integrations.pytest_adapter import new_debugger, real_descriptor
from ...runtime import guard, job, settings, threads
from ..tracing.stop import Cause, Stop


def owns_terminal() -> bool:
    """Whether this process may read the terminal. Children inherit it, but only the command's first process may."""
    try:
        owner = os.environ.get(TERMINAL_OWNER, f":{os.getpid()}").endswith(f":{os.getpid()}")
        parent = job.peek("multiprocessing.process", "_parent_process")
        foreground = os.isatty(real_descriptor(1)) and os.tcgetpgrp(real_descriptor(0)) == os.getpgrp()
    except OSError:
        return False
    return owner and foreground and parent is None and UNDER_RUN not in os.environ


def is_alone(entry: Entry) -> bool:
    return not settings.address() and (entry.world or 1) == 1 and "ray.job_id" not in entry.labels


class Keyboard:
    def __init__(self) -> None:
        self.is_ours = owns_terminal()
        # One thread only, or a second pause would take the keys that are meant for the first one's pdb.
        self.offered = self.is_ours and threads.is_main()

    def pressed_enter(self) -> bool:
        if not (self.offered and owns_terminal() and select.select([real_descriptor(0)], [], [], 0)[0]):
            return False
        typed = os.read(real_descriptor(0), 4096)
        self.offered = bool(typed)
        return b"\n" in typed or b"\r" in typed


def debug(stop: Stop) -> Any:
    """Start the job's own pdb, which has line editing, and return its trace function."""
    debugger = None
    with guard.Contained("cannot start pdb"):
        debugger = new_debugger() or job.load("pdb").Pdb(skip=["raydbg", "raydbg.*"])
    if debugger is None:
        return None
    debugger.started_by_raydbg = True  # Or its methods would lead back here.
    debugger.cmdqueue += stop.commands
    if stop.header:
        debugger.message(stop.header)
    if stop.failure is not None:
        debugger.reset()
        debugger.interaction(None, stop.failure.__traceback__)
    elif stop.cause is Cause.CHECK:
        return _debug_mid_call(debugger, stop)
    else:
        debugger.set_trace(stop.frame)
        if stop.cause.is_before_line and sys.version_info < (3, 13):  # There, pdb would wait for the line after.
            debugger.trace_dispatch(stop.frame, "line", None)
    tracer = sys.gettrace()
    sys.settrace(None)  # Until the last of our frames hands it on.
    return tracer


def _debug_mid_call(debugger: Any, stop: Stop) -> Any:
    """Open the prompt now, and not once the line is over. pdb has no `$` names before Python 3.12."""
    names = {f"__{name}__": value for name, value in stop.values.items()}
    pdbs_precmd = debugger.precmd

    def replace_dollar_names(line: str) -> Any:
        if names:
            line = re.sub(rf"\$({'|'.join(stop.values)})\b", r"__\1__", line)
        return pdbs_precmd(line)

    debugger.precmd = replace_dollar_names
    debugger.set_trace(stop.frame)
    tracer = sys.gettrace()
    sys.settrace(None)
    stop.frame.f_globals.update(names)
    try:
        debugger.user_line(stop.frame)
    finally:
        for name in names:
            stop.frame.f_globals.pop(name, None)
    if debugger.quitting:
        raise job.load("bdb").BdbQuit
    return None if stop.frame.f_trace is None else tracer
