"""Holds a job's ranks at the same step while a command reaches them. `protocol/same_step.py` has the idea."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from ....common.errors import RaydbgError
from ....protocol.ls_entry import Entry
from ....protocol.messages import Group
from ....protocol.same_step import HOLD, READ_CLOCK, RELEASE, Clock, Hold
from ..formatting import answers
from .job_list import ranks_among
from .process_list import ProcessList

_SECONDS_TO_LEAVE_FUNCTIONS = 3.0


class SameStep:
    def __init__(self, process_list: ProcessList, chosen: list[Entry]) -> None:
        """Nothing is held unless all the ranks of a job are among the chosen, and none of them is paused."""
        self.are_held = False
        self.problem = ""  # Why ranks that should have been held are not.
        self._process_list = process_list
        jobs = {entry.job for entry in chosen}
        of_the_job = [entry for entry in process_list.entries if entry.job in jobs]
        self.ranks = ranks_among(chosen)
        is_whole_job = len(jobs) == 1 and 1 < len(self.ranks) == len(ranks_among(of_the_job))
        if not is_whole_job or any(entry.stopped for entry in ranks_among(of_the_job)):
            self.ranks = []

    def hold(self, outside_of: Sequence[str] = ()) -> None:
        """Hold the ranks. If that can be done soon, they are then in no function of these names."""
        seconds = self._process_list.deadline / 2
        if self.ranks and outside_of:
            self._try(min(seconds, _SECONDS_TO_LEAVE_FUNCTIONS), list(outside_of))
        if self.ranks and not self.are_held:
            self._try(seconds, [])

    def release(self) -> None:
        groups = self._process_list.ask(RELEASE, None, self.ranks) if self.ranks else []
        if self.are_held and any(RELEASE.result_of(group) is False for group in groups):
            self.problem = "some ran on before all had been reached"
        self.ranks = []

    @contextlib.contextmanager
    def released_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            with contextlib.suppress(RaydbgError):
                self.release()
            raise

    def _try(self, seconds: float, outside_of: list[str]) -> None:
        """Count the collectives of all groups. If ranks have unlike subgroups, then count only the shared ones."""
        stay = self._process_list.deadline
        for with_subgroups in (True, False):
            clocks = self._clocks_in(self._process_list.ask(READ_CLOCK, stay, self.ranks))
            if not (self.problem or any(clock.world > 1 for clock in clocks)):
                self.release()  # They do not wait for each other.
                return
            if any(clock.world != len(self.ranks) for clock in clocks):
                self.problem = f"the {len(self.ranks)} that were found do not make up one process group"
            if self.problem:
                break
            has_subgroups = any(clock.of_some_ranks for clock in clocks)
            count = max(clock.count(with_subgroups=with_subgroups) for clock in clocks) + 1
            place = Hold(seconds / 2 if has_subgroups else seconds, stay, count, with_subgroups, outside_of)
            clocks = self._clocks_in(self._process_list.ask(HOLD, place, self.ranks))
            self.are_held = bool(clocks) and agree(clocks)
            if self.are_held:
                return
            why, self.problem = self.problem or "they do not all begin the same collectives", ""
            if not (has_subgroups and with_subgroups):
                if outside_of:
                    return
                self.problem = why
                break
        self.release()

    def _clocks_in(self, groups: list[Group]) -> list[Clock]:
        """All the answers, or none if any rank has failed."""
        for group in groups:
            if group.error is not None:
                self.problem = f"{answers.name_members(group, {})}: {group.error}"
                return []
        return [clock for group in groups if (clock := HOLD.result_of(group)) is not None]


def agree(clocks: list[Clock]) -> bool:
    """Whether the members of each group have all begun the same collectives, so that none waits for another."""
    numbers: dict[str, int] = {}
    return all(
        numbers.setdefault(name, number) == number
        for clock in clocks
        for name, number in {**clock.of_all_ranks, **clock.of_some_ranks}.items()
    )


def warning(problem: str) -> str:
    return (
        f"The ranks could not be held at the same step ({problem}), so one may wait for another in a collective. "
        "If a step is long, give a longer --deadline."
    )
