"""The places where a walk starts: the actor, globals, and the frames of threads and coroutines."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator, Sequence
from functools import partial
from types import CodeType, FrameType, ModuleType
from typing import Any, Callable, NamedTuple

from ...core.inspection import coroutines, frames, namespaces
from ...cpython import variables
from ...runtime import live_frames, threads

_MOST_SCOPES, _MOST_IN_LIBRARIES = 400, 200
_MOST_NAMES = 2000
# A value gets the name that is nearest, counting each attribute or item as 1. Outer frames count as nearer than inner
# ones, since their names last.
_TO_MODULE, _TO_EACH_CALL, _TO_COROUTINE, _FURTHEST = 1, 4, 4, 16

Variables = list[tuple[str, object]]


class Scope(NamedTuple):
    read: Callable[[], Variables]  # Gives them as they are now. A scope itself holds none of a function's values.
    distance: int
    function: str = ""
    prefix: str = ""  # Such as "package.module.".
    thread: str = ""  # Its name, unless it is the main one.
    is_in_library: bool = False


class Scopes:
    """`stopped` is the stack of a thread that waits for the walk, the oldest frame first."""

    def __init__(self, stopped: Sequence[FrameType] = ()) -> None:
        self._stopped = stopped
        modules = namespaces.of_modules()
        self._modules_globals = set(map(id, modules.values()))
        self._users_modules = {name: names for name, names in modules.items() if namespaces.is_users(names)}
        self._libraries = set(modules).difference(self._users_modules, ["__main__"])
        self._sent = {id(names): names for names in namespaces.sent_by_ray()}
        self._tasks = [weakref.ref(group.tasks[0]) for group in coroutines.awaiting_in_users_code()]

    def is_users_class(self, kind: type) -> bool:
        module = vars(type)["__dict__"].__get__(kind).get("__module__")
        return type(module) is str and module not in self._libraries and not module.startswith("raydbg")

    def boundaries(self) -> set[int]:
        """The ids of what a walk must not enter: modules' globals, and frames that are in use."""
        in_use = [frame for frame in live_frames.of_each_thread().values() for frame in live_frames.outward(frame)]
        return {*self._modules_globals, *self._sent, *map(id, in_use), *map(id, self._stopped)}

    def current(self) -> list[Scope]:
        """Of two that are equally near, the earlier gives a value its name."""
        found = list(self._of_stack(lambda: self._stopped, 0))
        for index, (thread, _) in enumerate(threads.of_the_job()):
            found += self._of_stack(partial(_stack_of_thread, thread.ident), 0, thread.name if index else "")
        for task in self._tasks:
            found += self._of_stack(partial(_stack_of_task, task), _TO_COROUTINE)
        in_libraries = [scope for scope in found if scope.is_in_library][:_MOST_IN_LIBRARIES]
        in_users_code = [scope for scope in found if not scope.is_in_library][:_MOST_SCOPES]
        in_globals = [
            Scope(partial(_named, names), 0) if name == "__main__" else _of_module(name, names)
            for name, names in self._users_modules.items()
        ]
        in_globals += [
            Scope(partial(_named, names), 0) for key, names in self._sent.items() if key not in self._modules_globals
        ]
        last_error = Scope(_last_error, _FURTHEST, prefix="sys.")
        return [Scope(_actor, 0), *in_globals, *in_libraries, *in_users_code, last_error]

    def _of_stack(
        self, read_stack: Callable[[], Sequence[FrameType]], distance: int, thread: str = ""
    ) -> Iterator[Scope]:
        for depth, frame in enumerate(read_stack()):
            read, function = partial(_variables_at, read_stack, depth, frame.f_code), frames.name_of(frame)
            if frames.is_users(frame):
                if id(frame.f_globals) not in self._modules_globals:
                    self._sent[id(frame.f_globals)] = frame.f_globals
                if function != "<module>":
                    yield Scope(read, distance, function, thread=thread)
                    distance = min(distance + _TO_EACH_CALL, _FURTHEST)
            elif function == "_worker_loop":  # A DataLoader's worker that was spawned has no other frame.
                yield Scope(partial(_only, "dataset", read), _FURTHEST, function, thread=thread)
            elif "-packages/" in frame.f_code.co_filename and not frames.is_plumbing(frame):
                # After `Trainer().fit(Model())`, only the library keeps the user's model for longer than a step.
                yield Scope(partial(self._users_objects, read), distance, function, thread=thread, is_in_library=True)

    def _users_objects(self, read: Callable[[], Variables]) -> Variables:
        return [(name, value) for name, value in read() if self.is_users_class(type(value))]


def _of_module(name: str, names: dict[str, Any]) -> Scope:
    return Scope(partial(_named, names), _TO_MODULE, prefix=f"{name}.")


def _actor() -> Variables:
    actor = namespaces.actor()
    return [] if actor is None else [("self", actor)]


def _last_error() -> Variables:
    """What a notebook or an interactive Python keeps of the last error."""
    return _only("last_value", lambda: list(namespaces.of_modules()["sys"].items()))


def _only(wanted: str, read: Callable[[], Variables]) -> Variables:
    return [(name, value) for name, value in read() if name == wanted]


def _stack_of_thread(ident: int) -> list[FrameType]:
    return list(live_frames.outward(live_frames.of_each_thread().get(ident)))[::-1]


def _stack_of_task(task: Callable[[], Any]) -> list[FrameType]:
    alive = task()
    return [frame for group in coroutines.folded([] if alive is None else [alive]) for frame, _ in group.stack]


def _variables_at(read_stack: Callable[[], Sequence[FrameType]], depth: int, code: CodeType) -> Variables:
    stack = read_stack()
    if depth >= len(stack) or stack[depth].f_code is not code:  # The call has returned.
        return []
    found = variables.read(stack[depth])
    return _named(found) if type(found) is dict else []


def _named(names: dict[str, Any]) -> Variables:
    pairs = list(itertools.islice(dict.items(names), _MOST_NAMES))
    return [
        (name, value)
        for name, value in pairs
        if type(name) is str
        and name.isidentifier()
        and not (name.startswith("__") and name.endswith("__"))
        and not issubclass(type(value), ModuleType)
    ]
