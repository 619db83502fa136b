"""Asks the kernel again and again what a process's threads wait for. Their stacks cannot always tell.

A thread in the backward pass may compute or wait for other ranks, and one on any line may wait for the GIL.
"""

from __future__ import annotations

import random
import time
from collections import Counter

from ...protocol.features.profile import Recording, Usage
from ...worker_hook.core.inspection import kernel
from .interpreter import Interpreter

_AWAKE = "awake"
_MOST_THREADS = 6  # Of one process, at each turn.


class Poller:
    def __init__(self, pid: int, maps: str, interpreter: Interpreter) -> None:
        self.tasks = [pid]  # The threads to poll.
        self._pid, self._interpreter = pid, interpreter
        self._states: dict[int, Counter[str]] = {}
        self._collecting: Counter[bool | None] = Counter()
        self._is_forked = kernel.is_forked(pid)
        self._sees_calls = bool(kernel.read(pid, pid, "syscall"))
        spans = [row.split()[0].split("-") for row in maps.splitlines() if "/libgomp" in row]
        self._openmp = [range(int(start, 16), int(end, 16)) for start, end in spans]

    def poll_until(self, end: float, rate: float) -> None:
        """Poll until then by `time.monotonic`, or until the process has ended."""
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, random.expovariate(rate)))
            first, *others = self.tasks
            for task in (first, *random.sample(others, min(len(others), _MOST_THREADS - 1))):
                if state := self._state_of(task):
                    self._states.setdefault(task, Counter())[state] += 1
                elif task == self._pid:
                    return
            self._collecting[self._interpreter.is_collecting()] += 1

    def add_to(self, recording: Recording) -> None:
        """Say what each thread's time asleep was spent on."""
        collecting, not_collecting = self._collecting[True], self._collecting[False]
        # In a child that was forked during a collection, the flag stays set for ever.
        if not_collecting or (collecting and not self._is_forked):
            recording.collecting = recording.seconds * collecting / (collecting + not_collecting)
        recording.sees_gil = self._sees_calls and bool(self._interpreter.runtime)
        for thread in recording.threads:
            if states := self._states.get(thread.task):
                awake = states.pop(_AWAKE, 0)
                if thread.usage is None:
                    running = recording.seconds * awake / (awake + sum(states.values()))
                    thread.usage = Usage(recording.seconds, running, unknown=recording.seconds - running)
                if states:
                    asleep, thread.usage.unknown = thread.usage.unknown, 0.0
                    for state, times in states.items():
                        setattr(thread.usage, state, asleep * times / sum(states.values()))

    def _state_of(self, task: int) -> str:
        """The name of a field of `Usage`, or _AWAKE. Empty if the thread has gone."""
        if not self._sees_calls:
            state = "".join(kernel.stat(self._pid, task)[:1])
            if state in ("S", "D"):
                return kernel.kind_of_wait([], kernel.read(self._pid, task, "wchan"))
            return "" if state in ("", "Z") else _AWAKE
        call = kernel.read(self._pid, task, "syscall").split()
        if len(call) < 2:
            return call[0].replace("running", _AWAKE) if call else ""
        kind = kernel.kind_of_wait(call, "")
        if kind == "lock" and int(call[1], 16) in self._interpreter.runtime:
            return "gil"
        return "openmp" if any(int(call[-1], 16) in span for span in self._openmp) else kind
