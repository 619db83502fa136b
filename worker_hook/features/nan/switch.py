"""Turns the check on and off. torch and numpy keep their part of it for each thread, so each thread does its own."""

from __future__ import annotations

import _thread
import sys
import time
from functools import partial
from types import FrameType, ModuleType
from typing import Any

from ....protocol.armed import FAST, FULL
from ...cpython import visits
from ...integrations.torch import dispatch_adapter
from ...runtime import guard, live_frames, on_import, threads
from ...runtime.entry_point_registry import entry_point
from ...runtime.fork import PerProcess
from . import numpy_errors
from .modules import ModuleCheck
from .operations import OperationCheck
from .subscribers import Subscriber, subscribers

LIBRARIES = ("torch", "numpy")
FAULT = "cannot turn the NaN check on or off"
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.03, 2.0


class _Threads:
    def __init__(self) -> None:
        self.checked: dict[int, frozenset[str]] = {}  # The libraries that each thread checks.
        self.asked: dict[int, tuple[int, int]] = {}  # Where each thread was when it was asked to change that.
        self.fast_blocks: list[None] = []

    def after_fork(self, child: _Threads) -> None:
        child.checked = {ident: names for ident, names in self.checked.items() if ident == _thread.get_ident()}
        child.fast_blocks = [None for subscriber in subscribers.blocks.subscribers if subscriber.level == FAST]


class _ThreadCleanup:
    """Removes a thread's dispatch mode as that thread ends, when Python frees this object.

    If torch freed the mode later, that could abort the process.
    """

    def __init__(self) -> None:
        self.interception: dispatch_adapter.Interception | None = None
        self._ident = _thread.get_ident()

    def __del__(self) -> None:
        if not sys.is_finalizing() and self._ident == _thread.get_ident():
            _threads.value.checked.pop(self._ident, None)
            if self.interception is not None:
                self.interception.end()


_threads = PerProcess(_Threads, _Threads.after_fork)
_of_this_thread = _thread._local()
_imported: set[str] = set()
_awaited: set[str] = set()
_module_check: list[ModuleCheck] = []


def imported() -> frozenset[str]:
    """The names of the libraries that the job has finished importing."""
    for name in set(LIBRARIES) - _imported:
        if (module := sys.modules.get(name)) is None and name not in _awaited:
            _awaited.add(name)
            on_import.call(name, _on_import)
        elif module is not None and on_import.is_whole_library(module):
            _imported.add(name)
    return frozenset(_imported)


def subscribe_process(subscriber: Subscriber | None) -> None:
    """Set the whole process's subscriber. Call this again now and then, for threads that C code has started."""
    subscribers.of_the_process = subscriber
    _refresh()


def enter_block(subscriber: Subscriber) -> None:
    subscribers.blocks.subscribers.append(subscriber)
    if subscriber.level == FAST:
        _threads.value.fast_blocks.append(None)
    _turn_module_check()
    _update_this_thread(None)


def leave_block() -> None:
    if subscribers.blocks.subscribers:
        if subscribers.blocks.subscribers.pop().level == FAST:
            _threads.value.fast_blocks.pop()
        _turn_module_check()
        _update_this_thread(None)


def include_this_thread() -> None:
    _update_this_thread(sys._getframe())


def _on_import(module: ModuleType) -> None:
    _imported.add(module.__name__)
    _refresh()


def _refresh() -> None:
    _turn_module_check()
    subscriber, state = subscribers.of_the_process, _threads.value
    wanted = imported() if subscriber and subscriber.level == FULL else frozenset()
    _NewThreads.follow(on=bool(wanted))
    running = {thread.ident: frame for thread, frame in threads.of_the_job()}
    if running.pop(_thread.get_ident(), None) is not None:
        include_this_thread()
    behind = {
        ident: (id(frame), frame.f_lasti)
        for ident, frame in running.items()
        if state.checked.get(ident, frozenset()) != wanted
    }
    asked, state.asked = state.asked, behind
    for ident in asked.keys() - behind.keys():
        visits.cancel_eventual_visit(ident)
    for ident, position in behind.items():
        if position != asked.get(ident):
            visits.visit_eventually(ident, _update_this_thread)


def _turn_module_check() -> None:
    subscriber = subscribers.of_the_process
    is_wanted = bool(_threads.value.fast_blocks or (subscriber and subscriber.level == FAST)) and "torch" in imported()
    if is_wanted and not _module_check:
        _module_check.append(ModuleCheck())
    for check in _module_check:
        check.turn(on=is_wanted)


def _update_this_thread(frame: FrameType | None, retry_seconds: float = _FIRST_RETRY_SECONDS) -> None:
    """Turn this thread's check on or off, as wanted. With no `frame`, it is at a block's edge, where that is safe."""
    wanted = imported() if subscribers.level() == FULL else frozenset()
    checked, ident = _threads.value.checked, _thread.get_ident()
    if not (changed := wanted ^ checked.get(ident, frozenset())):
        return
    if not hasattr(_of_this_thread, "cleanup"):
        _of_this_thread.cleanup = _ThreadCleanup()
    cleanup = _of_this_thread.cleanup
    if "torch" in changed:
        is_safe = frame is None or dispatch_adapter.may_change_modes(frame)
        if not is_safe or (cleanup.interception is not None and not cleanup.interception.can_end):
            threads.start(partial(_retry, ident, retry_seconds))
            return
    checked[ident] = wanted  # First, so that a fault is not repeated.
    if "numpy" in changed:
        numpy_errors.turn(on="numpy" in wanted)
    if "torch" in changed and cleanup.interception is not None:
        cleanup.interception.end()
        cleanup.interception = None
    elif "torch" in changed and "torch" in wanted:
        check = OperationCheck(lambda: threads.start(partial(_retry, ident, 0.0)))
        cleanup.interception = dispatch_adapter.Interception(check.on_operator)


def _retry(ident: int, seconds: float) -> None:
    time.sleep(seconds)
    if ident in live_frames.of_each_thread() and not threads.is_exiting():
        longer = min(1.25 * seconds or _FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)
        visits.visit_eventually(ident, partial(_update_this_thread, retry_seconds=longer))


class _NewThreads:
    """Turns the check on in each new thread, as the profiler that the job's `threading` gives to new threads."""

    def __init__(self, jobs_own: Any) -> None:
        self.jobs_own = jobs_own

    @entry_point
    def __call__(self, frame: FrameType, event: str, argument: Any) -> None:
        if event == "call":  # From Python 3.14 on, only then is it in the context where numpy keeps its settings.
            sys.setprofile(self.jobs_own)
            with guard.Contained(FAULT):
                _update_this_thread(frame)
        if self.jobs_own is not None:
            self.jobs_own(frame, event, argument)

    @classmethod
    def follow(cls, *, on: bool) -> None:
        names = vars(sys.modules["threading"]) if "threading" in sys.modules else {}
        hook = names.get("_profile_hook")
        if on != (type(hook) is cls):
            names["_profile_hook"] = hook.jobs_own if isinstance(hook, cls) else cls(hook)
