"""--timeout. It ends a command as Ctrl-C does, so that whatever the command has begun is cleared up."""

from __future__ import annotations

import _thread
import contextlib
import math
import signal
import sys
import threading
from collections.abc import Iterator

from ..common.errors import BadInput, ErrorCode, Interrupted, RaydbgError
from ..common.formats import format_duration

_LONGEST_SECONDS = 1e8  # What a timer takes on any system.


@contextlib.contextmanager
def after(seconds: float | None) -> Iterator[None]:
    """Raises RaydbgError if the block takes longer, unless it has a use for Ctrl-C, as `log` and `profile` do."""
    if seconds is None or seconds == math.inf:
        yield
        return
    if not seconds:
        raise BadInput("a --timeout of 0 leaves no time for an answer; give one such as 30s")
    has_run_out = threading.Event()

    def interrupt(*_: object) -> None:
        has_run_out.set()
        if sys.platform != "win32":  # A script's background job has Ctrl-C turned off, so this is a signal of its own.
            raise KeyboardInterrupt
        _thread.interrupt_main()

    timer = threading.Timer(min(seconds, _LONGEST_SECONDS), interrupt)
    if sys.platform == "win32":
        timer.start()
    else:
        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, timer.interval)
    try:
        yield
    except KeyboardInterrupt as interruption:
        if not has_run_out.is_set():
            raise
        text = f"it was not done in {format_duration(seconds)}; give a longer --timeout"
        details = interruption.details if isinstance(interruption, Interrupted) else {}
        raise RaydbgError(text, ErrorCode.TIMEOUT, details=details) from None
    finally:
        timer.cancel()
        if sys.platform != "win32":
            signal.setitimer(signal.ITIMER_REAL, 0)
