"""The work that other threads hand to a stopped one. A fault of ours in any of it leaves the thread stopped."""

from __future__ import annotations

import os
from collections import deque
from typing import Callable, Optional

from ...cpython.interrupts import Interrupted
from ...runtime import guard
from ..tracing.step_plan import StepPlan

# A work item that returns a step plan makes the thread resume.
WorkItem = Callable[[], Optional[StepPlan]]


class WorkQueue:
    def __init__(self) -> None:
        self.waiting: deque[WorkItem] = deque()  # Changed under the lock.
        self.clean_ups: list[Callable[[], None]] = []

    def run_next(self) -> StepPlan | None:
        pid = os.getpid()
        work = self.waiting.popleft()
        plan = None
        try:
            with guard.Contained("a command failed inside raydbg"):
                plan = work()
        except Interrupted:  # It landed just after the expression had ended.
            pass
        if os.getpid() != pid:  # An expression forked. A second copy of the job must not run on.
            os._exit(0)
        return plan

    def clean_up(self) -> None:
        self.waiting.clear()  # Work items hold frames.
        while self.clean_ups:
            with guard.Contained("cannot clear up after a stop"):
                self.clean_ups.pop()()
