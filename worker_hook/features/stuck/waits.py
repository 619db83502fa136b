"""Finds the object that a thread or a coroutine waits for, and who else could end that wait."""

from __future__ import annotations

import contextlib
import io
from functools import cached_property
from types import FrameType
from typing import Any

from ....protocol.features.stuck.samples import SampledThread
from ...core.inspection import coroutines, frames
from ...runtime import job
from . import loops, other_processes, rank_tests, static
from .locks import Locks
from .sampling import SHORT_SLEEP_SECONDS

# The standard modules in whose methods a thread waits for their `self`.
_WAITS_FOR_SELF = ("threading", "queue", "subprocess", "asyncio.", "concurrent.futures.", "multiprocessing.")
# The functions that wait for several futures or tasks, with the variables that hold those.
_WAITS_FOR_MANY = {"wait": "fs", "_wait": "fs", "as_completed": "fs", "wait_for": "fut", "run_until_complete": "future"}
_SERVERS = ("Server", "AppRunner", "TCPSite")  # The ends of their classes' names.
_MOST_FUTURES = 10_000


class Waiter:
    """A thread, or the oldest of some tasks, with its frames. Keep it only for a moment: they hold the job's values."""

    def __init__(
        self, facts: SampledThread, stack: list[FrameType], ident: int = 0, tasks: list[Any] | None = None
    ) -> None:
        self.facts, self.ident, self.tasks = facts, ident, tasks or []
        self.stack = stack  # The innermost frame comes first.
        self.awaited: list[Any] = []

    @cached_property
    def named(self) -> list[tuple[str, Any]]:
        """What its frames refer to, by name. The user's innermost frame comes first."""
        users_first = sorted(self.stack, key=lambda frame: not frames.is_users(frame))
        return [pair for frame in users_first[:30] for pair in static.with_items(static.used_by(frame))]

    @cached_property
    def referred_to(self) -> set[int]:
        return {id(value) for _, value in self.named}

    @property
    def library_frames(self) -> list[FrameType]:
        """The frames beneath the user's innermost, with the one that the user's code has called first."""
        users = [index for index, frame in enumerate(self.stack) if frames.is_users(frame)]
        return self.stack[: users[0] if users else None][::-1]


def add_to(waiters: list[Waiter]) -> None:
    """Fill in what each of these waits for. An index in their facts is one of this list."""
    trees = static.Trees()
    waiting = [waiter for waiter in waiters if waiter.stack and (waiter.facts.places[0].asleep or _spins(waiter.facts))]
    for waiter in waiting:
        waiter.awaited = _awaited_by(waiter)
        _add_loop(waiter, trees)
        waiter.facts.has_server = _has_server(waiter)
        waiter.facts.rank_test = rank_tests.around(waiter.stack, trees)
    by_ident = {waiter.ident: index for index, waiter in enumerate(waiters) if waiter.ident}
    by_task = {id(task): index for index, waiter in enumerate(waiters) for task in waiter.tasks}
    for waiter in waiting:
        facts = waiter.facts
        for awaited in waiter.awaited:
            if id(awaited) in by_task:
                facts.waits_for.append(by_task[id(awaited)])
            elif static.is_a(awaited, "threading", "Thread") and static.attribute(awaited, "_ident") in by_ident:
                facts.waits_for.append(by_ident[static.attribute(awaited, "_ident")])
            elif (pid := pid_of(awaited)) is not None:
                facts.children.append(pid)
                if not other_processes.is_alive(pid):
                    facts.peers = facts.peers or _writers_to_pipes_of(awaited)
        if facts.waits_on == "lock" and not (facts.ran or facts.waits_for):
            _add_lock(waiter, waiters, Locks(trees), by_ident)
        facts.waits_for = sorted(set(facts.waits_for))
    for waiter in waiting:
        if waiter.awaited and not (waiter.facts.waits_for or waiter.facts.children):
            _add_sharers(waiter, waiters)


def pid_of(value: object) -> int | None:
    """The pid of a child that subprocess or multiprocessing has started."""
    if static.is_a(value, "multiprocessing.process", "BaseProcess"):
        value = static.attribute(value, "_popen")
    elif not any(static.is_a(value, *kind) for kind in (("subprocess", "Popen"), ("asyncio.subprocess", "Process"))):
        return None
    pid = static.attribute(value, "pid")
    return pid if type(pid) is int else None


def _writers_to_pipes_of(child: object) -> list[int]:
    """Who still has the pipes open from which `communicate` reads the output of a child."""
    pids = []
    for stream in (static.attribute(child, name) for name in ("stdout", "stderr")):
        if type(stream) is io.BufferedReader or type(stream) is io.TextIOWrapper or type(stream) is io.FileIO:
            with contextlib.suppress(OSError, ValueError):  # It is closed.
                pids += other_processes.ends_of(f"/proc/self/fd/{stream.fileno()}", are_writers=True)
    return list(dict.fromkeys(pids))


def _add_loop(waiter: Waiter, trees: static.Trees) -> None:
    facts, is_timed = waiter.facts, _waits_briefly_for_an_event(waiter)
    if (facts.ran or facts.waits_on == "sleep" or is_timed) and (found := loops.around(waiter.stack, trees)):
        facts.loop = found.loop
        facts.peers += found.holders
        if found.loop.only_looks and not waiter.awaited:
            waiter.awaited = found.asked
        if is_timed and not found.loop.only_looks:  # As in `while not stop.wait(20): work()`.
            facts.is_short_sleep = True


def _waits_briefly_for_an_event(waiter: Waiter) -> bool:
    if _way_of(waiter) != "wait" or not any(static.is_a(value, "threading", "Event") for value in waiter.awaited):
        return False
    seconds = static.own_variables(waiter.library_frames[0]).get("timeout")
    return (type(seconds) is int or type(seconds) is float) and seconds <= SHORT_SLEEP_SECONDS


def _has_server(waiter: Waiter) -> bool:
    users_frames = filter(frames.is_users, waiter.stack)
    values = [value for frame in users_frames for value in list(static.own_variables(frame).values())]
    return any(job.name_of_type(value).endswith(_SERVERS) for value in values)


def _spins(facts: SampledThread) -> bool:
    """Whether the thread is busy on a few lines, as in a loop that polls with no sleep."""
    lines = {next((frame.line for frame in place.frames[::-1] if not frame.library), 0) for place in facts.places}
    return facts.busy and len(lines) <= 4


def _awaited_by(waiter: Waiter) -> list[Any]:
    """The queue, event, thread or child whose method the user's code has called, or the futures that it waits for."""
    found: list[Any] = []
    for frame in waiter.library_frames:
        if str(dict.get(frame.f_globals, "__name__")).startswith(_WAITS_FOR_SELF):
            own, function = static.own_variables(frame), frame.f_code.co_name
            if _WAITS_FOR_MANY.get(function, "") in own:
                found = [value for _, value in static.with_items({"": own[_WAITS_FOR_MANY[function]]})]
                found = [value for value in found if _is_pending(value)]
            elif coroutines.is_future(own.get("task")):  # That of `asyncio.run`.
                found = [own["task"]]
            elif function == "__aexit__":  # Of a TaskGroup.
                found = [value for _, value in static.with_items({"": static.attribute(own.get("self"), "_tasks")})][1:]
            elif "self" in own and not function.startswith(("_bootstrap", "run", "__call__")):
                found = [own["self"]]
            if found:
                return [] if static.is_a(found[0], "asyncio.base_events", "BaseEventLoop") else found
    return _behind(coroutines.field(waiter.tasks[0], "_fut_waiter")) if waiter.tasks else []


def _behind(future: Any) -> list[Any]:
    """The future itself, or for that of `asyncio.gather`, those of its children that have not ended."""
    if not coroutines.is_future(future):
        return []
    if not static.is_a(future, "asyncio.tasks", "_GatheringFuture"):
        return [future]
    return list(filter(_is_pending, object.__getattribute__(future, "_children")[:_MOST_FUTURES]))


def _is_pending(value: object) -> bool:
    if coroutines.is_future(value):
        return bool(coroutines.field(value, "_state") == "PENDING")
    is_future = static.is_a(value, "concurrent.futures._base", "Future")
    return is_future and static.attribute(value, "_state") in ("PENDING", "RUNNING")


def _add_lock(waiter: Waiter, waiters: list[Waiter], locks: Locks, by_ident: dict[int, int]) -> None:
    is_entering_condition = waiter.stack[0].f_code.co_name == "__enter__"
    if (is_entering_condition or not waiter.awaited) and (wanted := locks.wanted(waiter.stack[0])) is not None:
        waiter.facts.wanted, lock = wanted
        holders = locks.holders(lock, {other.ident: other.stack for other in waiters if other.ident})
        if len(holders) == 1 and holders[0] in by_ident:
            waiter.facts.waits_for = [by_ident[holders[0]]]
        else:
            waiter.awaited = [lock]


def _add_sharers(waiter: Waiter, waiters: list[Waiter]) -> None:
    """Note the awaited object's name, and who else refers to it. One that waits for it in the same way cannot help."""
    wanted = {id(awaited) for awaited in waiter.awaited}
    if len(wanted) == 1 and not waiter.facts.wanted and any(map(frames.is_users, waiter.stack)):
        names = (name for name, value in waiter.named if id(value) in wanted)
        waiter.facts.wanted = next(names, "").removesuffix("self")
    own_index = waiters.index(waiter)
    for index, other in enumerate(waiters):
        is_alike = _way_of(other) == _way_of(waiter) and any(id(awaited) in wanted for awaited in other.awaited)
        waits_for_its_end = own_index in other.facts.waits_for and not other.facts.wanted
        if other is not waiter and not (is_alike or waits_for_its_end) and not wanted.isdisjoint(other.referred_to):
            waiter.facts.shared_with.append(index)


def _way_of(waiter: Waiter) -> str:
    """The name of the method in which it waits, such as "get"."""
    return next((frame.f_code.co_name for frame in waiter.library_frames), "")
