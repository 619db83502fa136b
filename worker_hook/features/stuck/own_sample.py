"""A process's sample of itself, with what only it can know: its variables, coroutines, waits and collectives."""

from __future__ import annotations

import itertools
import os
import re
import time
from collections import deque
from collections.abc import Iterable
from types import FrameType
from typing import Any, Callable, cast

from ....common.text import clip
from ....protocol.collective import Collective
from ....protocol.features.stuck.samples import Death, Place, Sample, SampledThread
from ....protocol.stacks import Thread
from ...core.inspection import coroutines, frames, source, stacks
from ...integrations.torch import collectives_adapter
from ...runtime import guard, live_frames, threads
from . import deaths, sampling, static, unrecorded_calls, waits

_LOOKS = 40
_LOOKS_AT_VARIABLES = 8
_LIBRARYS_COUNTERS = re.compile(r"step|epoch|batch")
_SIZED = (list, dict, set, deque)


def take(seconds: float, stopped: Callable[[], stacks.Stopped]) -> Sample:
    looks = itertools.count()

    def look(*, with_variables: bool = False) -> list[sampling.Sighting]:
        with_variables |= next(looks) % (_LOOKS // _LOOKS_AT_VARIABLES) == 0
        paused = stopped()
        found = []
        for thread, frame in threads.of_the_job():
            stack = paused.get(thread.ident) or frames.stack_of(frame)
            described = Thread(thread.name, thread.ident in paused, stacks.describe_all(stack, with_locals=False))
            values = _plain_values(frame for frame, _ in stack) if with_variables else None
            found.append(sampling.Sighting(thread.ident, threads.native_id(thread.ident), described, values))
        return found

    end = time.monotonic() + seconds
    sampler = sampling.Sampler(os.getpid())
    calls_before, tasks = _collectives(), _TaskWatch()
    sampler.watch(look, max(end - time.monotonic(), seconds / 2), _LOOKS)
    sampler.note_variables(look(with_variables=True))
    awaiting: list[SampledThread] = []
    dead: list[Death] = []
    with guard.Contained("cannot tell what the threads wait for"):
        awaiting, dead = _add_waits(sampler.threads, tasks)
    sample = sampler.result(from_inside=True)
    sample.threads += awaiting
    sample.deaths += dead
    _add_collectives(sample, calls_before)
    return sample


def _plain_values(stack: Iterable[FrameType]) -> sampling.Variables:
    """The numbers, strings and lengths that the user's frames work with, and the steps that a library counts."""
    found: sampling.Variables = {}
    with guard.Contained("cannot read a thread's variables"):
        for frame in list(stack)[-30:]:
            if frames.is_users(frame):
                named = static.used_by(frame)
            else:
                own = static.own_variables(frame)
                named = {name: own[name] for name in filter(_LIBRARYS_COUNTERS.search, own)}
            for name, value in named.items():
                kind = type(value)
                if kind is int or kind is float:
                    found[frame.f_code.co_name, name] = value
                elif kind is str:
                    found[frame.f_code.co_name, name] = hash(value[:200])
                elif any(kind is sized for sized in _SIZED):
                    found[frame.f_code.co_name, name] = len(value)
    return found


class _TaskWatch:
    """Remembers where asyncio's tasks were as the sample began. It refers to none of them."""

    def __init__(self) -> None:
        self._members: dict[object, set[int]] = {}
        self._changes: dict[int, sampling.Changes] = {}  # By the id of a task.
        with guard.Contained("cannot read asyncio's tasks"):
            for group in coroutines.folded(coroutines.every_task())[: coroutines.MOST_GROUPS]:
                self._members[_place_of(group)] = set(map(coroutines.serial_of, group.tasks))
                self._changes_of(group)

    def facts_of(self, group: coroutines.Group) -> SampledThread:
        described = stacks.describe_coroutines(group, with_locals=False)
        facts = SampledThread(described.name, [Place(described.frames, 1.0, asleep=True)], ran=False)
        facts.coroutines, facts.call = described.coroutines, described.call
        facts.changed = self._changes_of(group).names
        facts.has_left = coroutines.serial_of(group.tasks[0]) not in self._members.get(_place_of(group), ())
        innermost = group.stack[-1][0]
        if innermost.f_code.co_name == "sleep" and not frames.is_users(innermost):
            delay = static.own_variables(innermost).get("delay")
            facts.waits_on, facts.wait = "sleep", "sleeps"
            is_number = type(delay) is int or type(delay) is float
            facts.is_short_sleep = is_number and cast(float, delay) <= sampling.SHORT_SLEEP_SECONDS
        facts.ran = bool(facts.changed) or facts.has_left
        return facts

    def _changes_of(self, group: coroutines.Group) -> sampling.Changes:
        changes = self._changes.setdefault(coroutines.serial_of(group.tasks[0]), sampling.Changes())
        changes.add(_plain_values(frame for frame, _ in group.stack))
        return changes


def _place_of(group: coroutines.Group) -> object:
    return tuple((frame.f_code.co_name, line) for frame, line in group.stack)


def _add_waits(sampled: dict[int, SampledThread], watch: _TaskWatch) -> tuple[list[SampledThread], list[Death]]:
    """Fill in what each thread waits for. Gives the coroutines, which follow the threads, and what has died."""
    innermost = {thread.ident: frame for thread, frame in threads.of_the_job()}
    waiters = []
    for ident, facts in sampled.items():
        stack = _own_stack(innermost.get(ident))
        waiters.append(waits.Waiter(facts, stack, ident if stack else 0))
        facts.has_left |= not stack
        if any(_is_at(frame, "concurrent.futures.thread", "_worker") for frame in stack):
            facts.pool = facts.name.rpartition("_")[0]
        line, frame = sampling.only_line_of(facts), next(filter(frames.is_users, stack), None)
        if line and frame:
            facts.source = clip("".join(source.of_frame(frame).lines[line.line - 1 : line.line]).strip(), 200)
    tasks: list[Any] = coroutines.every_task()
    for group in coroutines.folded(tasks)[: coroutines.MOST_GROUPS]:
        stack = [frame for frame, _ in reversed(group.stack)]
        waiters.append(waits.Waiter(watch.facts_of(group), stack, tasks=group.tasks))
    waits.add_to(waiters)
    deaths.add_exceptions_in_hand(waiters)
    return [waiter.facts for waiter in waiters if waiter.tasks], deaths.find(waiters, tasks)


def _own_stack(innermost: FrameType | None) -> list[FrameType]:
    """A thread's frames, the innermost first, without ours and those that a forked child has from its parent."""
    stack = []
    for frame in live_frames.outward(innermost):
        if _is_at(frame, "multiprocessing.popen_fork", "_launch"):
            break
        if not frames.is_ours(frame):
            stack.append(frame)
    return stack


def _is_at(frame: FrameType, module: str, function: str) -> bool:
    return frame.f_code.co_name == function and dict.get(frame.f_globals, "__name__") == module


def _collectives() -> list[Collective]:
    with guard.Contained("cannot read torch's flight recorder"):
        return collectives_adapter.latest_calls()
    return []


def _add_collectives(sample: Sample, before: list[Collective]) -> None:
    earlier = {call.group: (call.number, call.op, call.is_done) for call in before}
    sample.collectives = _collectives()
    for call in sample.collectives:
        call.has_moved = earlier.get(call.group, (0, "", True)) != (call.number, call.op, call.is_done)
    sample.is_recorder_off = any(call.number and not call.op for call in sample.collectives)
    if not any(call.has_moved for call in sample.collectives):
        with guard.Contained("cannot read torch's flight recorder"):
            if unfinished := [call for call in sample.collectives if not call.is_done]:
                collectives_adapter.add_sites(unfinished, frames.is_library)
            else:
                sample.collectives += [call.collective for call in unrecorded_calls.find()]
