"""A process, with all that was recorded of it."""

from __future__ import annotations

import dataclasses
from functools import cached_property
from typing import Any

from ....common.activities import Activity
from ....protocol import node_agent
from ....protocol.features.profile import Cores, Operators, Recording, ThreadRecording, Usage
from ....protocol.ls_entry import Entry
from ...core.formatting import families
from . import hotspots
from .stacks import Stack, Traits, Weights
from .time_use import TimeUse

_ONLY_WAITS = 0.9
_MOST_FUNCTIONS = 30


class ProfiledThread:
    def __init__(self, name: str, is_main: bool) -> None:
        self.name, self.is_main = name, is_main
        self.seconds: Weights = {}
        self.usage = Usage()
        self.timeline: list[tuple[float, float, Stack]] = []  # When each stack began, and for how long.

    def add(self, recorded: ThreadRecording, stacks: list[Stack], began: float) -> None:
        for stack, seconds in zip(map(stacks.__getitem__, recorded.stacks), recorded.seconds):
            self.seconds[stack] = self.seconds.get(stack, 0.0) + seconds
        self.add_to_timeline(recorded, stacks, began)
        if recorded.usage is not None:
            self.usage = Usage(*map(sum, zip(vars(self.usage).values(), vars(recorded.usage).values())))

    def add_to_timeline(self, recorded: ThreadRecording, stacks: list[Stack], began: float) -> None:
        spans = zip(recorded.starts, recorded.seconds, recorded.stacks)
        self.timeline += [(began + start, seconds, stacks[index]) for start, seconds, index in spans]

    @property
    def has_users_code(self) -> bool:
        return any(stack.users_frames for stack in self.seconds)


class Profiled:
    """Add all its recordings before anything else is read."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.threads: dict[int, ProfiledThread] = {}
        self.recordings: list[Recording] = []  # Without their threads.
        self.children: list[Profiled] = []
        self.parent: Profiled | None = None
        self.operators: Operators | None = None
        self.why_no_operators = ""

    def add(self, recording: Recording, stacks: list[Stack]) -> None:
        for recorded in recording.threads:
            if recorded.ident not in self.threads:
                self.threads[recorded.ident] = ProfiledThread(recorded.name, recorded.is_main)
            self.threads[recorded.ident].add(recorded, stacks, recording.began)
        self.recordings.append(dataclasses.replace(recording, threads=[]))

    def add_disturbed(self, recording: Recording, stacks: list[Stack]) -> None:
        self.operators, self.why_no_operators = recording.operators, recording.why_no_operators
        for recorded in recording.threads:
            if recorded.ident in self.threads:
                self.threads[recorded.ident].add_to_timeline(recorded, stacks, recording.began)

    # What it is.

    @cached_property
    def is_rank(self) -> bool:
        """A rank that was given its number only in code has none that we can read."""
        if self.entry.rank is not None:
            return not families.is_child(self.entry)
        return any(recording.has_process_group for recording in self.recordings)

    @property
    def is_ray_worker(self) -> bool:
        return families.is_ray_worker(self.entry)

    @property
    def is_actor(self) -> bool:
        return "ray.actor_id" in self.entry.labels

    @property
    def is_helper(self) -> bool:
        """Whether it does a parent's work, as a DataLoader's worker does."""
        return not (self.is_rank or self.is_ray_worker) and (self.parent is not None or families.is_child(self.entry))

    @cached_property
    def uses_gpu(self) -> bool:
        return any(recording.uses_gpu for recording in self.recordings)

    @cached_property
    def named_entry(self) -> Entry:
        """For its name and family. A worker that was spawned is only called python, so each goes by its parent."""
        if self.parent is None or not self.is_helper:
            return self.entry
        labels = {**self.entry.labels, node_agent.ROLE: node_agent.CHILD}
        parent = self.parent.named_entry
        return dataclasses.replace(self.entry, name=families.family_of(parent)[1], rank=parent.rank, labels=labels)

    @property
    def family(self) -> tuple[bool, str]:
        return families.family_of(self.named_entry)

    def descendants(self) -> list[Profiled]:
        return [member for child in self.children for member in (child, *child.descendants())]

    # What was measured.

    @cached_property
    def seconds(self) -> float:
        return sum(recording.seconds for recording in self.recordings)

    @property
    def looks(self) -> float:
        return sum(recording.looks for recording in self.recordings)

    @property
    def from_inside(self) -> bool:
        return any(recording.from_inside for recording in self.recordings)

    @cached_property
    def collecting(self) -> float | None:
        """Its share of the time in garbage collection. None if that could not be seen."""
        known = [recording for recording in self.recordings if recording.collecting is not None]
        seconds = sum(recording.seconds for recording in known)
        return sum(recording.collecting or 0.0 for recording in known) / seconds if seconds else None

    @cached_property
    def cores(self) -> Cores:
        longest = max(self.recordings, key=lambda recording: recording.seconds).cores
        weighted = [(recording.cores, recording.seconds / self.seconds) for recording in self.recordings]
        return dataclasses.replace(
            longest,
            wanted=sum(cores.wanted * weight for cores, weight in weighted),
            quota=max(cores.quota for cores, _ in weighted),
            throttled=sum(cores.throttled * weight for cores, weight in weighted),
        )

    @property
    def was_paused(self) -> bool:
        return self.entry.stopped or any(recording.was_paused for recording in self.recordings)

    @cached_property
    def time_uses(self) -> dict[ProfiledThread, TimeUse]:
        """For the main thread, and for those that run the user's code."""
        shown = [thread for thread in self.threads.values() if thread.is_main or thread.has_users_code]
        sees_gil = all(recording.sees_gil for recording in self.recordings)
        running = sum(thread.usage.running for thread in self.threads.values())
        return {
            thread: TimeUse(
                thread.seconds,
                thread.usage,
                Traits(self.uses_gpu, self.is_rank, self.is_ray_worker),
                collecting=self.collecting or 0.0,
                others_running=None if sees_gil else running - thread.usage.running,
            )
            for thread in shown or self.threads.values()
        }

    @cached_property
    def work_thread(self) -> ProfiledThread:
        """The thread that stands for the process: the main one, unless that only waits while another works."""
        uses = self.time_uses
        main = next((thread for thread in uses if thread.is_main), next(iter(uses)))
        is_waiting = uses[main].share_of(Activity.WAIT, Activity.IDLE, Activity.SLEEP) >= _ONLY_WAITS
        waits_for_input = any(stack.is_loading or stack.waits_for_an_item for stack in main.seconds)
        if main.has_users_code and (waits_for_input or not is_waiting):
            return main

        def at_work(thread: ProfiledThread) -> float:
            use = uses[thread]
            return use.seconds * (1 - use.share_of(Activity.WAIT, Activity.IDLE) + use.loading)

        # A monitor only sleeps, on one line.
        others = [thread for thread in uses if len(thread.seconds) > 1 or not uses[thread].share_of(Activity.SLEEP)]
        return max([main, *others], key=lambda thread: (thread.has_users_code, at_work(thread)))

    @property
    def time_use(self) -> TimeUse:
        return self.time_uses[self.work_thread]

    def to_json(self) -> dict[str, Any]:
        use = self.time_use
        own, inclusive = hotspots.by_function(use.shares), hotspots.with_callees(use.shares)
        ordered = sorted(inclusive, key=lambda function: (-own.get(function, 0.0), -inclusive[function]))
        functions = [
            {
                "function": function.name,
                "file": function.file,
                "share": round(own.get(function, 0.0), 3),
                "share_with_callees": round(inclusive[function], 3),
            }
            for function in ordered[:_MOST_FUNCTIONS]
        ]
        return {
            **self.entry.to_json(),
            "thread": self.work_thread.name,
            "seconds": round(self.seconds, 2),
            "from_inside": self.from_inside,
            "phases": {phase: round(share, 3) for phase, share in use.phases.items()},
            "functions": functions,
            "gc": None if self.collecting is None else round(self.collecting, 3),
            "gil_wait": round(use.gil_wait, 3),
            "gpu_wait": round(use.gpu_wait, 3),
            "core_wait": round(use.core_wait, 3),
        }
