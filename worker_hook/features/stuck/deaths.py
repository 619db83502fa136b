"""What has died in this process, or beneath it, with nothing done about it: threads, tasks, futures and children."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from ....common.text import clip
from ....protocol.features.stuck.samples import Death
from ....protocol.ls_entry import place
from ...core.inspection import coroutines, credentials, frames
from ...integrations.cloudpickle import sent_code
from ...runtime import dead_threads, job, live_frames
from ...runtime.dead_threads import ErrorSummary
from . import other_processes, static
from .waits import Waiter, pid_of

_MOST = 8


def find(waiters: list[Waiter], tasks: list[Any]) -> list[Death]:
    found = [Death(f"thread {name}", _died_of(error)) for name, error in dead_threads.of_this_process()]
    found += _of_tasks(tasks)
    error = job.peek("sys", "last_value")
    if issubclass(type(error), Exception) and job.peek("sys", "ps1") is None:
        found.append(Death("main thread", _died_of(ErrorSummary(error))))
    for waiter in waiters:
        if not waiter.facts.busy and any(map(frames.is_users, waiter.stack)):
            found += _referred_to(waiter.named)
            found += _pool_workers(waiter.awaited)
    return list({(death.who, death.how): death for death in found}.values())[:_MOST]


def add_exceptions_in_hand(waiters: list[Waiter]) -> None:
    """A thread that waits in a `finally` or an `except` keeps its exception from ever being printed."""
    in_hand = live_frames.exceptions_in_hand()
    for waiter in waiters:
        if (error := in_hand.get(waiter.ident)) is not None:
            summary = ErrorSummary(error)
            if summary.lines and not frames.is_library(summary.lines[0][0].co_filename):
                waiter.facts.handling = _describe(summary)


def _died_of(error: ErrorSummary) -> str:
    return f"died of {_describe(error)}"


def _describe(error: ErrorSummary) -> str:
    text = error.kind
    if error.arguments:
        message = repr(error.arguments[0]) if error.kind == "KeyError" else ", ".join(error.arguments)
        text += f" ({clip(credentials.masked(message), 120)})"
    in_users_code = [(code, line) for code, line in error.lines if not frames.is_library(code.co_filename)]
    for code, line in (in_users_code or error.lines)[-1:]:
        text += f" at {place(sent_code.file_of(code), line)} in {code.co_name}"
    return text


def _of_tasks(tasks: list[Any]) -> Iterator[Death]:
    """asyncio reports such a task only once it is dropped. Its `exception()` would silence that report."""
    for task in tasks:
        if coroutines.field(task, "_state") == "FINISHED" and coroutines.field(task, "_log_traceback"):
            error = ErrorSummary(coroutines.field(task, "_exception"))
            name = next((code.co_name for code, _ in error.lines if not frames.is_library(code.co_filename)), "")
            yield Death(f"asyncio task {name}".rstrip(), _died_of(error))


def _referred_to(named: Iterable[tuple[str, Any]]) -> Iterator[Death]:
    for name, value in named:
        if static.is_a(value, "concurrent.futures._base", "Future"):
            if issubclass(type(error := static.attribute(value, "_exception")), BaseException):
                yield Death(f"future `{name}`", _died_of(ErrorSummary(error)))
        elif (pid := pid_of(value)) is not None:
            child = value if static.is_a(value, "subprocess", "Popen") else static.attribute(value, "_popen")
            if type(status := static.attribute(child, "returncode")) is int and status:
                yield Death(f"child `{name}` (pid {pid})", other_processes.describe_exit(status))


def _pool_workers(awaited: list[Any]) -> Iterator[Death]:
    """A Pool makes its first workers before its threads, and so gives them lower pids than any that replace them."""
    for pool in [*awaited, *(static.attribute(result, "_pool") for result in awaited)]:
        if static.is_a(pool, "multiprocessing.pool", "Pool") and static.attribute(pool, "_maxtasksperchild") is None:
            handler = static.attribute(static.attribute(pool, "_worker_handler"), "_native_id")
            pids = [pid_of(worker) or 0 for worker in list(static.attribute(pool, "_pool"))]
            later = [pid for pid in pids if type(handler) is int and pid > handler]
            if len(later) > 1 and later == pids and static.attribute(pool, "_initializer") is not None:
                yield Death("Pool's workers", "have all died and been replaced, as when its initializer fails")
            elif later:
                how = f"has died, and pid {max(later)} has replaced it; a Pool never retries its task"
                yield Death("Pool's worker", how)
