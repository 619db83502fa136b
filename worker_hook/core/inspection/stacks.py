"""The stacks of this process's threads and coroutines, taken with no tracing.

This runs on the link thread, so it runs none of the job's code: a `__repr__` could block on the very thing that hangs.
"""

from __future__ import annotations

from types import BuiltinFunctionType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from ....common.text import clip
from ....protocol.stacks import MOST_LOCALS, MOST_THREADS, VALUE_CHARS, Frame, Thread, frames_shown, threads_left_out
from ...cpython import variables
from ...integrations import launchers
from ...runtime import guard, job, live_frames, threads
from ...runtime.threads import JobThread
from . import coroutines, frames, namespaces

_PRINTED = set(map(id, (bool, float, complex, type(None), range)))
_SIZED = set(map(id, (list, tuple, dict, set, frozenset, bytes, bytearray)))
_ARRAYS = (("numpy", "ndarray"), ("torch", "Tensor"), ("torch.nn", "Parameter"))
_CODE = (type, ModuleType, FunctionType, BuiltinFunctionType, MethodType)  # Such variables are not listed.
Stopped = dict[int, list[tuple[FrameType, int]]]  # The stack of each paused thread.


def capture(stopped: Stopped, *, with_locals: bool) -> list[Thread]:
    """Describe the job's threads. Processes at the same place give equal results, so that brokers can fold them."""
    stacks = [(thread, stopped.get(thread.ident) or frames.stack_of(frame)) for thread, frame in threads.of_the_job()]
    places: set[object] = set()
    unusual: list[int] = []
    repeats: list[int] = []
    for index, (thread, stack) in enumerate(stacks):
        place = thread.ident if thread.ident in stopped else tuple((id(frame.f_code), line) for frame, line in stack)
        if place in places:
            repeats.append(index)
        else:
            unusual.append(index)
        places.add(place)
    chosen = [stacks[index] for index in sorted((unusual + repeats)[:MOST_THREADS])]
    described = [
        Thread(thread.name, thread.ident in stopped, describe_all(stack, with_locals)) for thread, stack in chosen
    ]
    if left_out := len(stacks) - len(chosen):
        why = "at the same places as others" if len(unusual) <= MOST_THREADS else f"past the first {MOST_THREADS}"
        described.append(threads_left_out(left_out, "thread", why))
    with guard.Contained("cannot read asyncio's tasks"):
        described += _coroutines(with_locals)
    return described


def _coroutines(with_locals: bool) -> list[Thread]:
    groups = coroutines.awaiting_in_users_code()
    described = [describe_coroutines(group, with_locals) for group in groups[: coroutines.MOST_GROUPS]]
    if left_out := sum(len(group.tasks) for group in groups[coroutines.MOST_GROUPS :]):
        described.append(threads_left_out(left_out, "coroutine", f"past the first {coroutines.MOST_GROUPS} places"))
    return described


def describe_coroutines(group: coroutines.Group, with_locals: bool) -> Thread:
    described = Thread("coroutine", False, describe_all(group.stack, with_locals), coroutines=len(group.tasks))
    method = next((frame for frame, _ in group.stack if frames.is_users(frame)), None)
    if group.serves_ray_call and method is not None:
        values = dict(_variables(method))
        names = [name for name in frames.arguments_of(method.f_code) if name in values and name != "self"]
        arguments = ", ".join(f"{name}={_brief_text(values[name])}" for name in names)
        described.call = clip(f"{frames.name_of(method)}({arguments})", 200)
    return described


def busiest_thread() -> JobThread:
    """The thread that `raydbg pause` means: the main one, unless only another is in the user's code."""
    found = threads.of_the_job()
    in_users_code = (thread for thread, frame in found if any(map(frames.is_users, live_frames.outward(frame))))
    return next(in_users_code, found[0][0])


def has_own_work() -> bool:
    """False in a launcher, and in a worker of Ray's that is idle and no actor."""
    innermost = [frame for _, frame in threads.of_the_job()]
    if not innermost or launchers.name_of(innermost[0]):
        return False
    is_in_use = not all(frames.is_plumbing(frame) for inner in innermost for frame in live_frames.outward(inner))
    return is_in_use or namespaces.actor() is not None


def describe_all(stack: list[tuple[FrameType, int]], with_locals: bool) -> list[Frame]:
    return frames_shown(stack, lambda frame_and_line: _describe(*frame_and_line, with_locals))


def _describe(frame: FrameType, line: int, with_locals: bool) -> Frame:
    described = Frame(frames.file_of(frame), line, frames.name_of(frame), not frames.is_users(frame))
    if with_locals and not described.library:
        shown = [(name, value) for name, value in _variables(frame) if not name.startswith("__")]
        values = [(name, value) for name, value in shown if not issubclass(type(value), _CODE)]
        described.locals = {name: _brief_text(value) for name, value in values[:MOST_LOCALS]}
        if len(values) > MOST_LOCALS:
            described.locals["..."] = f"{len(values) - MOST_LOCALS} more"
    return described


def _variables(frame: FrameType) -> list[tuple[str, object]]:
    found = variables.read(frame)
    if type(found) is not dict:
        return []  # The body of a class whose metaclass has given it a namespace of the job's own kind.
    return [(name, value) for name, value in list(found.items()) if type(name) is str]


def _brief_text(value: Any) -> str:
    """The value in brief. Types are compared by identity, since `isinstance` and `==` can run the job's code."""
    kind = type(value)
    name = job.name_of_type(value)
    if kind is str:
        return clip(repr(value[:VALUE_CHARS]), VALUE_CHARS)
    if (kind is int and value.bit_length() < 256) or id(kind) in _PRINTED:
        return repr(value)
    if id(kind) in _SIZED:
        return f"<{name} of {len(value)}>"
    if any(kind is job.peek(module, array) for module, array in _ARRAYS):
        return f"<{name} {tuple(value.shape)} {value.dtype}>"
    if name == "DTensor":
        from ...integrations.torch import shards_adapter

        if shards_adapter.is_dtensor(value):
            return f"<{name} {shards_adapter.glance(value)}>"
    return f"<{name}>"
