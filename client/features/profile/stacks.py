"""The stacks of all nodes' answers, as one tree in which equal stacks are the same object."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from ....common import activities, code_paths, known_waits, stack_parts
from ....common.activities import Activity
from ....protocol.codec import build, load_object
from ....protocol.features.profile import NO_STACK, Location, StackTable

_UNNAMED = ("comp>", "<genexpr>")  # These count as a part of the function around them.


class Function(NamedTuple):
    name: str
    file: str
    title: str  # With its class, where Python knows that.

    @classmethod
    def at(cls, location: Location) -> Function:
        title = location.qualified_name.rpartition("<locals>.")[2] or location.function
        return cls(location.function, location.file, title)


class Traits(NamedTuple):
    """Of a process. They decide what some of its stacks mean."""

    uses_gpu: bool
    is_rank: bool
    is_ray_worker: bool


class Stack:
    def __init__(self, caller: Stack | None, innermost: Location) -> None:
        self._caller, self.innermost = caller, innermost
        self._activities: dict[Traits, Activity] = {}

    @cached_property
    def frames(self) -> list[Location]:
        """The oldest first. A forked child's leave out those that it has from its parent."""
        found = []
        stack: Stack | None = self
        while stack is not None:
            found.append(stack.innermost)
            stack = stack._caller
        return list(stack_parts.since_fork(found[::-1]))

    @cached_property
    def users_frames(self) -> list[Location]:
        return [frame for frame in self.frames if not frame.library and not frame.function.endswith(_UNNAMED)]

    @cached_property
    def calls(self) -> list[tuple[Function, int]]:
        """The user's functions with their lines, the oldest first. Without any, the innermost of a library's."""
        return [(Function.at(frame), frame.line) for frame in self.users_frames or self.frames[-1:]]

    @cached_property
    def functions(self) -> dict[Function, int]:
        """Each of those once, with its depth."""
        return {function: depth for depth, (function, _) in enumerate(self.calls)}

    @cached_property
    def is_loading(self) -> bool:
        return activities.is_loading(self.frames)

    @cached_property
    def waits_for_an_item(self) -> bool:
        """From a queue."""
        wait = known_waits.find(stack_parts.beneath_users(self.frames))
        return wait is not None and wait.functions == "get"

    def activity(self, traits: Traits) -> Activity:
        if (found := self._activities.get(traits)) is None:
            source = self.innermost.source
            found = activities.of_stack(self.frames, source, uses_gpu=traits.uses_gpu, is_rank=traits.is_rank)
            # An async actor's event loop waits in C, straight beneath the start of its thread.
            is_waiting = found is Activity.WAIT or self.innermost.file.endswith("/threading.py")
            if traits.is_ray_worker and is_waiting and not self.users_frames:
                found = Activity.IDLE
            self._activities[traits] = found
        return found


Weights = dict[Stack, float]  # Seconds, or shares of the time.


class StackTree:
    def __init__(self) -> None:
        self._locations: dict[str, Location] = {}
        self._stacks: dict[tuple[Stack | None, str], Stack] = {}

    def include(self, table: StackTable) -> list[Stack]:
        """The table's stacks, in its order."""
        found: list[Stack] = []
        for caller_index, innermost in zip(table.callers, table.innermost):
            key = caller, text = None if caller_index == NO_STACK else found[caller_index], table.locations[innermost]
            if (stack := self._stacks.get(key)) is None:
                if text not in self._locations:
                    self._locations[text] = _location_from(text)
                stack = self._stacks[key] = Stack(caller, self._locations[text])
            found.append(stack)
        return found


def _location_from(text: str) -> Location:
    location = build(Location, load_object(text.encode()))
    location.library |= code_paths.is_generated_method(location.file, location.function)
    return location


def add_to(total: Weights, weights: Weights, factor: float = 1.0) -> None:
    for stack, weight in weights.items():
        total[stack] = total.get(stack, 0.0) + factor * weight
