"""Starts our threads so that the job cannot notice them, and knows the job's without calling its `threading`."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found,unused-ignore]
import _thread
import atexit
import contextlib
import os
import sys
import time
import weakref
from collections import deque
from collections.abc import Iterator
from types import FrameType
from typing import Any, Callable

from . import guard, job, live_frames
from .fork import PerProcess

_LEAST_STACK_BYTES = 1 << 20
_running: PerProcess[list[None]] = PerProcess(list)  # One item for each thread of ours.
_of_this_thread = _thread._local()
_EXIT_SECONDS = 0.25


class _Exit:
    def __init__(self) -> None:
        self.has_begun = False
        self.stoppers: list[Callable[[], None]] = []


class _History:
    def __init__(self) -> None:
        self.starts = 0
        self.last_ended: deque[int] = deque(maxlen=16)  # By the kernel's numbers.


_exit = PerProcess(_Exit)
_history = PerProcess(_History)


def start(work: Callable[[], None]) -> None:
    """Start a thread that is unknown to `threading`, and takes no signal. Raises RuntimeError if none can start."""
    if not in_main_interpreter():  # A subinterpreter could not be ended while a thread of ours is in it.
        raise RuntimeError("this is a subinterpreter")
    running = _running.value
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, ())
    jobs_stack = _thread.stack_size()  # Asking also resets it.
    running.append(None)
    _history.value.starts += 1
    try:
        _thread.stack_size(jobs_stack and max(jobs_stack, _LEAST_STACK_BYTES))
        _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())  # The new thread inherits this.
        _thread.start_new_thread(_run, (work, running))
    except RuntimeError:
        running.pop()
        raise
    finally:
        _thread.stack_size(jobs_stack)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)


def run_within(work: Callable[[], None], seconds: float, *, waits_only_at_exit: bool = False) -> None:
    """Run `work` on a thread of ours, and wait at most `seconds`. If no thread can start, as at exit, it runs here."""
    running = _thread.allocate_lock()
    deadline = time.monotonic() + seconds

    def run() -> None:
        try:
            work()
        finally:
            not_at_exit(wait)
            running.release()

    def wait() -> None:
        running.acquire(timeout=max(0.0, deadline - time.monotonic()))

    running.acquire()
    if waits_only_at_exit:
        at_exit(wait)
    try:
        start(run)
    except RuntimeError:
        run()
    if not waits_only_at_exit:
        wait()


class OneAtATime:
    """Starts work that may block on a thread of ours, unless the last such work is still under way."""

    def __init__(self) -> None:
        self.is_busy = False

    def start(self, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            finally:
                self.is_busy = False

        if not self.is_busy:
            self.is_busy = True
            try:
                start(run)
            except RuntimeError:
                self.is_busy = False


def count() -> int:
    return len(_running.value)


def at_exit(stop: Callable[[], None]) -> None:
    """Call `stop` at exit, to tell a thread of ours to end. Python's exit then waits a moment for all our threads.

    With a thread still there, Python finalizes less of what the job leaves behind. And one that comes back from
    torch's C++ after that would abort the process.
    """
    _exit.value.stoppers.append(stop)
    atexit.register(_wind_up)  # Each time, so that it runs before the handlers that Ray has registered meanwhile.


def not_at_exit(stop: Callable[[], None]) -> None:
    _exit.value.stoppers[:] = [other for other in _exit.value.stoppers if other is not stop]


@contextlib.contextmanager
def exit_waits() -> Iterator[None]:
    """Python's exit waits a moment for a thread of ours that is in this block, where it may be inside torch or Ray."""

    def nothing_to_stop() -> None:
        pass

    at_exit(nothing_to_stop)
    try:
        yield
    finally:
        not_at_exit(nothing_to_stop)


def is_exiting() -> bool:
    return _exit.value.has_begun


def _wind_up() -> None:
    state = _exit.value
    state.has_begun = True
    seconds = _EXIT_SECONDS if state.stoppers else 0.0
    while state.stoppers:
        with guard.Contained("cannot say goodbye"):
            state.stoppers.pop()()
    deadline = time.monotonic() + seconds
    while count() and time.monotonic() < deadline:
        time.sleep(0.001)


def in_the_process() -> int | None:
    """How many threads there are, in Python or not, the job's or ours. None where the system does not say."""
    try:
        return os.stat("/proc/self/task").st_nlink - 2
    except OSError:
        return None


def all_others_are_ours() -> bool:
    """Whether there are other threads, and all are ours.

    The system counts a thread for a moment after its end, and ours may start more meanwhile.
    """
    history = _history.value
    starts = history.starts
    ours = count() + sum(os.path.exists(f"/proc/self/task/{ended}") for ended in list(history.last_ended))
    return ours > 0 and 0 < (in_the_process() or 0) <= 1 + ours + history.starts - starts


def only_ours_are_left() -> bool:
    """Whether all the job's threads have ended, as they can in a child that a background thread forked.

    Such a child ends as its last thread does. Linux still counts its first one.
    """
    return in_the_process() == count() + 1 and not os.path.exists("/proc/self/exe") and _first_has_ended()


def _first_has_ended() -> bool:
    with open("/proc/self/stat", "rb") as status:
        return status.read().rpartition(b") ")[2].startswith(b"Z")


def _run(work: Callable[[], None], running: list[None]) -> None:
    try:
        with guard.Contained("a thread of ours failed"):
            work()
    finally:
        with guard.Contained("a thread of ours failed"):
            hide()
        _history.value.last_ended.append(_thread.get_native_id())
        running.pop()


def hide() -> None:
    """Take this thread of ours off `threading`'s list, where a library that asks for the current thread puts it."""
    _registered().pop(_thread.get_ident(), None)


def is_main() -> bool:
    """Whether this is the thread that runs signal handlers. `signal` checks the thread before the signal's number."""
    try:
        _signal.signal(0, None)
    except ValueError as error:
        return "main thread" not in str(error)
    return True


def in_main_interpreter() -> bool:
    if sys.version_info >= (3, 12):
        return bool(_thread._is_main_interpreter())  # type: ignore[attr-defined,unused-ignore]
    if is_main():
        return True
    import ctypes

    this, main = ctypes.pythonapi.PyInterpreterState_Get, ctypes.pythonapi.PyInterpreterState_Main
    this.restype = main.restype = ctypes.c_void_p
    return bool(this() == main())


class _Life:
    """A thread-local object, which Python frees as its thread ends."""


class JobThread:
    def __init__(self, ident: int, name: str) -> None:
        self.ident, self.name = ident, name
        self._life: weakref.ref[_Life] | None = None

    @classmethod
    def current(cls) -> JobThread:
        thread = cls(_thread.get_ident(), _name_of(_thread.get_ident(), is_main()))
        thread._life = weakref.ref(vars(_of_this_thread).setdefault("life", _Life()))
        return thread

    @property
    def is_alive(self) -> bool:
        return self.ident in live_frames.of_each_thread() if self._life is None else self._life() is not None


def native_id(ident: int) -> int | None:
    """The kernel's number for a thread of the job's."""
    thread = _registered().get(ident)
    found = None if thread is None else object.__getattribute__(thread, "__dict__").get("_native_id")
    if found is not None and os.path.exists(f"/proc/self/task/{found}"):  # Before Python 3.12 a fork leaves it stale.
        return int(found)
    return os.getpid() if ident == next(reversed(live_frames.of_each_thread())) else None


def of_the_job() -> list[tuple[JobThread, FrameType]]:
    """Every thread that is in Python code, with its innermost frame. The oldest comes first."""
    found = [(ident, frame) for ident, frame in reversed(live_frames.of_each_thread().items()) if not is_ours(frame)]
    return [(JobThread(ident, _name_of(ident, index == 0)), frame) for index, (ident, frame) in enumerate(found)]


def is_ours(frame: FrameType) -> bool:
    """Whether this frame is on a thread of ours."""
    *_, outermost = live_frames.outward(frame)
    return outermost.f_code is _run.__code__


def _name_of(ident: int, is_first: bool) -> str:
    thread = _registered().get(ident)
    name = None if thread is None else object.__getattribute__(thread, "__dict__").get("_name")
    if type(name) is str:
        return name
    return "MainThread" if is_first else "Thread"


def _registered() -> dict[int, Any]:
    active = job.peek("threading", "_active")
    return active if type(active) is dict else {}
