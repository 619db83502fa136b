"""Decides when a logpoint has no more to say."""

from __future__ import annotations

import time
from collections.abc import Container

from ....protocol import armed as armed_protocol
from ....protocol.armed import Logged
from ...core.armed.status import Armed

# How long a process that has not come to the line is waited for, once those that have are done. A driver may never.
_RANK_SECONDS = 30.0
_OTHER_SECONDS = 2.0
_MAY_LOG = (armed_protocol.SET, armed_protocol.WAITING, armed_protocol.DONE)


class Progress:
    def __init__(self, armed: Armed) -> None:
        may_log = [group for report, group in armed.statuses if report and report.state in _MAY_LOG]
        self.expected = {process for group in may_log for process in group.ids}
        self.silent: list[str] = []  # At the end: the processes that never came to the line.
        self._has_limit = bool(armed.hits)
        self._states: dict[str, str] = {}  # By process, for those that have been heard from.
        self._heard_at = time.monotonic()

    @property
    def has_failed(self) -> bool:
        return set(self._states.values()) == {armed_protocol.OFF}

    @property
    def senders(self) -> int:
        """How many processes may have a line to add to another's."""
        return max(len(self.expected), len(self._states))

    def hear(self, logged: Logged) -> None:
        self._states[logged.process] = logged.state or self._states.get(logged.process, "")
        self._heard_at = time.monotonic()

    def is_over(self, alive: Container[str], ranks: Container[str]) -> bool:
        if not any(self._states.values()) or any(
            not state and process in alive for process, state in self._states.items()
        ):
            return False
        self.silent = [process for process in self.expected if process in alive and process not in self._states]
        if any(process in ranks for process in self.silent):
            return self._has_limit and time.monotonic() > self._heard_at + _RANK_SECONDS
        return not self.silent or time.monotonic() > self._heard_at + _OTHER_SECONDS
