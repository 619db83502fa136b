"""asyncio's tasks, read from another thread: the chain of coroutines of each, folded where they await alike.

Nothing here calls into the job's event loop, which may be blocked, or runs any of the job's code.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from itertools import compress
from operator import attrgetter, not_
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType
from typing import Any, NamedTuple

from ...runtime import job, live_frames, threads
from . import frames

MOST_GROUPS = 64
_DEEPEST = 100
_PREFIXES = {id(CoroutineType): "cr", id(GeneratorType): "gi", id(AsyncGeneratorType): "ag"}
_AWAITED = {"cr": "cr_await", "gi": "gi_yieldfrom", "ag": "ag_await"}
# These come from `async for` and from Ray's compiled coroutines. Only the collector can tell what they wrap.
_WRAPPERS = ("async_generator_asend", "async_generator_athrow", "coroutine_wrapper")


class Group(NamedTuple):
    """Tasks that await at the same place."""

    tasks: list[Any]  # The oldest first.
    stack: list[tuple[FrameType, int]]  # Of that one, with its outermost coroutine first.
    serves_ray_call: bool


def every_task() -> list[Any]:
    """The tasks of every loop, and those that have ended and that something still refers to."""
    if (task_type := job.peek("_asyncio", "Task")) is None:
        return []
    if sys.version_info >= (3, 14):  # No list of tasks is within Python's reach, but each refers to its type.
        has_loop = any(map(_may_run_a_loop, threads.of_the_job()))
        found = gc.get_referrers(task_type, *type.__subclasses__(task_type)) if has_loop else []
    else:
        registry = job.peek("asyncio.tasks", "_scheduled_tasks" if sys.version_info >= (3, 12) else "_all_tasks")
        found = [reference() for reference in list(getattr(registry, "data", ()))]
    return [task for task in found if issubclass(type(task), task_type)]


def field(future: Any, name: str) -> Any:
    """A field of a future or a task, such as `_state`, as asyncio's own class gives it."""
    kind = job.peek("_asyncio", "Task")
    return getattr(kind if issubclass(type(future), kind) else kind.__base__, name).__get__(future)


def is_future(value: object) -> bool:
    kind = job.peek("_asyncio", "Future")
    return kind is not None and issubclass(type(value), kind)


def folded(tasks: list[Any]) -> list[Group]:
    """The tasks that have not ended. Those in the user's code come first, and then the largest groups."""
    by_place: dict[tuple[object, ...], list[Any]] = {}
    for task in tasks:
        if field(task, "_state") == "PENDING":
            place = tuple([(id(frame.f_code), frame.f_lasti) for frame in _chain(field(task, "_coro")) if frame])
            by_place.setdefault(place, []).append(task)
    groups = []
    for members in by_place.values():
        members.sort(key=serial_of)
        chain = list(_chain(field(members[0], "_coro")))
        stack = [(frame, frames.line_of(frame)) for frame in chain if frame and not frames.is_ours(frame)]
        if stack:
            is_rays = chain[0] is None or str(dict.get(stack[0][0].f_globals, "__name__")).startswith("ray.")
            groups.append(Group(members, frames.trimmed(stack), is_rays and "ray" in sys.modules))
    return sorted(groups, key=lambda group: (not has_users_code(group), -len(group.tasks)))


def has_users_code(group: Group) -> bool:
    return any(frames.is_users(frame) for frame, _ in group.stack)


def awaiting_in_users_code() -> list[Group]:
    return list(filter(has_users_code, folded(every_task())))


def running_loop() -> Any:
    """The event loop of the user's tasks, or else of any task. None if there is no task."""
    groups = folded(every_task())
    return field(groups[0].tasks[0], "_loop") if groups else None


def _chain(step: Any) -> Iterator[FrameType | None]:
    """The frames of a coroutine and of all that it awaits. One that is compiled gives None."""
    outermost = None
    for _ in range(_DEEPEST):
        if (prefix := _PREFIXES.get(id(type(step)))) is not None:
            yield live_frames.of_suspended(step, f"{prefix}_frame")
            outermost = outermost or (step if prefix != "ag" else None)
            step = _awaited_by(step, prefix, outermost)
        elif (name := job.name_of_type(step)) in _WRAPPERS:
            step = next(iter(gc.get_referents(step)), None)
        elif name == "coroutine":  # Cython's.
            yield None
            outermost = outermost or step
            step = step.cr_await
        else:
            return


def _awaited_by(step: Any, prefix: str, outermost: Any) -> Any:
    """What a coroutine or a generator awaits. None while its task runs: Python 3.11 may then give a wild pointer.

    An async generator does not say whether it runs, so the task's outermost coroutine is asked. The test and the read
    are one call in C, so the task cannot resume between them.
    """
    if outermost is None:
        return None
    is_running = attrgetter("gi_running" if type(outermost) is GeneratorType else "cr_running")
    steps_at_rest = compress([step], map(not_, map(is_running, [outermost])))
    return next(map(attrgetter(_AWAITED[prefix]), steps_at_rest), None)


def serial_of(task: Any) -> int:
    """A number that tells the task from others. asyncio numbers those with no name of their own as it makes them."""
    number = job.peek("_asyncio", "Task").get_name(task).removeprefix("Task-")
    return int(number) if number.isdecimal() and len(number) < 19 else id(task)


def _may_run_a_loop(thread_and_frame: tuple[threads.JobThread, FrameType]) -> bool:
    """asyncio's own loop shows in its thread's stack. uvloop is compiled, and so may not."""
    modules = (str(dict.get(frame.f_globals, "__name__")) for frame in live_frames.outward(thread_and_frame[1]))
    return "uvloop" in sys.modules or any(module.startswith("asyncio.") for module in modules)
