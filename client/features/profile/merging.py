"""Puts the nodes' answers together, process by process, and on one clock."""

from __future__ import annotations

import statistics

from ....common.errors import ErrorCode
from ....protocol import node_agent
from ....protocol.features.profile import RECORD, Recording, Recordings
from ....protocol.ls_entry import Entry
from ....protocol.messages import Group
from ...core.formatting import families
from .profiled import Profiled
from .stacks import StackTree

_NOT_INHERITED = (node_agent.RAY_WORKER, "ray.actor_id", "ray.task_id", node_agent.OWN_PID)


class Merger:
    def __init__(self, entries: dict[str, Entry], others: set[str]) -> None:
        """`entries` are by the ids that recordings have. `others` are the ids of processes that are not the job's."""
        self.failures: dict[str, str] = {}  # By entry: why a process was not recorded.
        self._entries, self._others = dict(entries), others
        self._by_entry_id = {entry.id: entry for entry in entries.values()}
        self._tree = StackTree()
        self._processes: dict[str, Profiled] = {}
        self._clock_offsets: dict[str, float] = {}  # By host.

    def add(self, answers: list[Group], seconds_awaited: float, *, is_disturbed: bool) -> None:
        """Take in one round's answers. One that torch's profiler has disturbed counts only for the trace."""
        by_host: list[tuple[Entry, Recordings]] = []
        for group in answers:
            if (found := RECORD.result_of(group)) is not None:
                by_host.append((self._by_entry_id[group.ids[0]], found))
            elif group.code is not ErrorCode.ENDED:
                self.failures.update(dict.fromkeys(group.ids, group.error or "its answer cannot be read"))
        self._compare_clocks(by_host, seconds_awaited)
        for neighbour, found in by_host:
            stacks = self._tree.include(found.table)
            for recording in found.processes:
                recording.began -= self._clock_offsets[neighbour.host]
                if recording.operators is not None:
                    recording.operators.began -= self._clock_offsets[neighbour.host]
                if is_disturbed:
                    if recording.process in self._processes:
                        self._processes[recording.process].add_disturbed(recording, stacks)
                elif recording.threads and (entry := self._entry_of(recording, neighbour)) is not None:
                    if recording.process not in self._processes:
                        self._processes[recording.process] = Profiled(entry)
                    self._processes[recording.process].add(recording, stacks)

    def processes(self) -> list[Profiled]:
        """Call this once, after the last round."""
        for process in self._processes.values():
            if (parent := self._processes.get(process.entry.labels.get(node_agent.PARENT, ""))) is not None:
                process.parent = parent
                parent.children.append(process)
        return sorted(self._processes.values(), key=lambda process: families.by_rank(process.entry))

    def _compare_clocks(self, by_host: list[tuple[Entry, Recordings]], seconds_awaited: float) -> None:
        """Most sites keep their clocks closer than we could measure them. So only one that must be wrong is set right.

        All recordings began after the request was sent, and early enough to end before the last answer came.
        """
        firsts = {entry.host: found.processes[0] for entry, found in by_host if found.processes}
        if firsts:
            usual = statistics.median_low(recording.began for recording in firsts.values())
            leeway = seconds_awaited - min(recording.seconds for recording in firsts.values())
            for host, recording in firsts.items():
                offset = recording.began - usual
                self._clock_offsets.setdefault(host, offset if abs(offset) > leeway else 0.0)

    def _entry_of(self, recording: Recording, neighbour: Entry) -> Entry | None:
        if recording.process in self._others or (recording.parent and recording.parent not in self._entries):
            return None
        if recording.process not in self._entries:
            parent = self._entries.get(recording.parent)
            if parent is None:
                labels = {node_agent.RAY_WORKER: "yes", "ray.job_id": neighbour.labels.get("ray.job_id", "")}
            else:
                labels = {label: value for label, value in parent.labels.items() if label not in _NOT_INHERITED}
                labels.update({node_agent.PARENT: recording.parent, node_agent.ROLE: node_agent.CHILD})
            self._entries[recording.process] = Entry(
                recording.process,
                recording.name,
                "running",
                host=neighbour.host,
                pid=recording.pid,
                rank=None if parent is None else parent.rank,
                labels=labels,
                process=recording.process,
                job=neighbour.job,
            )
        return self._entries[recording.process]
