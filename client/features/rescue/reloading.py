"""`raydbg reload`: every process checks the files, the ranks are held at one step, and then all change."""

from __future__ import annotations

import dataclasses
import time
from typing import Callable

from ....common.errors import RaydbgError
from ....common.formats import count
from ....common.text import clip
from ....protocol import node_agent
from ....protocol.features.rescue import COMMIT, KEEP, PREPARE, Changes, Reload
from ....protocol.ls_entry import Entry
from ....protocol.messages import Group
from ....protocol.operations import Op
from ....protocol.same_step import HOLD, RELEASE, Hold
from ...core.brokers.broker_set import BrokerSet
from ...core.processes import job_list
from ...core.processes.process_list import ProcessList
from ...core.processes.same_step import SameStep
from . import asking, outcome
from .outcome import Reloaded

_UNCHANGED = "nothing was reloaded"
_LISTING_SECONDS = 2.0  # A process may have begun this long before the list was whole, and not be in it.
_SECONDS_TO_LEAVE_FUNCTIONS = 2.0
_SECONDS_TO_START_OR_END = 3.0
_SUMMARY_CHARS = 500


class Reloading:
    def __init__(self, brokers: BrokerSet, process_list: ProcessList, reload: Reload) -> None:
        self._brokers, self._process_list = brokers, process_list
        self._listed_at = time.monotonic()
        chosen = process_list.chosen()
        job_list.check_one_job(process_list.selector, chosen, "reload, with --on")
        whole_jobs = job_list.whole_jobs(process_list, chosen)
        self._job = ", ".join(whole_jobs)
        self._entries = self._with_hook(chosen)
        is_whole = len(chosen) == sum(map(len, whole_jobs.values()))
        self._reload = dataclasses.replace(reload, who=brokers.who, is_for_whole_job=is_whole)

    def run(self, list_again: Callable[[], ProcessList]) -> Reloaded:
        self._check_all_are_seen()
        planned = self._prepare(self._reload)
        expected = outcome.of("", self._job, planned, is_undone=self._reload.undo)
        self._check_files_are_found(planned)
        if not (self._reload.undo or any(changes.has_work for changes, _ in planned)):
            return expected
        if self._reload.undo:  # Some processes may have had a later reload than others. That one is taken back.
            last = max(planned, key=lambda pair: pair[0].reloads)[0].reload
            self._reload = dataclasses.replace(self._reload, undoes=last)
        copies = {path for changes, _ in planned for path in changes.copies}  # A later worker may find them edited.
        files = [dataclasses.replace(file, is_copy=file.path in copies) for file in self._reload.files]
        self._reload = dataclasses.replace(self._reload, files=files)
        together = SameStep(self._process_list, self._entries)
        groups = self._commit(together, expected.changed, planned)
        done = [(changes, group) for group in groups if (changes := COMMIT.result_of(group)) is not None]
        held = {entry_id for changes, group in done if changes.was_held for entry_id in group.ids}
        is_same_step = together.are_held and all(entry.id in held for entry in together.ranks)
        result = outcome.of(self._reload.id, self._job, done, is_undone=self._reload.undo, same_step=is_same_step)
        if failures := [group for group in groups if group.error is not None]:
            self._roll_back(done, failures)
        if together.problem or (together.are_held and not is_same_step):
            why = together.problem or "some ran on before all had been reached"
            result.notes.append(f"The ranks could not be held at the same step ({why}), so each changed where it was.")
        self._keep(result)
        if any(changes.has_new_children for changes, _ in done) and self._reload.is_for_whole_job:
            self._reach_newcomers(list_again)
        return result

    def _with_hook(self, chosen: list[Entry]) -> list[Entry]:
        """One entry for each process that may run the job's code. A rank with no hook stays, and will refuse."""
        entries = job_list.one_for_each_process(chosen)
        entries = [entry for entry in entries if entry.labels.get(node_agent.ROLE) != node_agent.LAUNCHER] or entries
        ranks = {entry.id for entry in job_list.ranks_among(entries)}
        hooked = {
            entry.id for entry in entries if node_agent.HOOK in entry.labels or self._process_list.is_linked(entry)
        }
        without = [entry for entry in entries if entry.id not in ranks and entry.id not in hooked]
        if without and hooked:
            self._brokers.on_gap(f"{count(len(without), 'process')} with no hook, such as {without[0].name}")
            return [entry for entry in entries if entry.id in ranks or entry.id in hooked]
        return entries

    def _check_all_are_seen(self) -> None:
        if self._reload.is_for_whole_job and (gaps := self._process_list.coverage.gaps(self._entries)):
            raise RaydbgError(f"{_UNCHANGED}, since some ranks cannot be reached: {gaps[0]}")

    def _prepare(self, reload: Reload) -> list[tuple[Changes, Group]]:
        return asking.results(PREPARE, asking.without_ended(self._ask(PREPARE, reload)), _UNCHANGED)

    def _ask(self, op: Op[Reload, Changes], reload: Reload) -> list[Group]:
        listed_ago = time.monotonic() - self._listed_at + _LISTING_SECONDS
        reload = dataclasses.replace(reload, listed_ago=listed_ago)
        groups = self._process_list.ask(op, reload, self._entries)
        failed = {entry_id for group in asking.without_ended(groups) if group.error for entry_id in group.ids}
        if not 0 < len(failed) < len(self._entries):
            return groups
        time.sleep(_SECONDS_TO_START_OR_END)  # A process cannot be woken while it does either.
        again = self._process_list.ask(op, reload, [entry for entry in self._entries if entry.id in failed])
        return [group for group in groups if failed.isdisjoint(group.ids)] + again

    def _check_files_are_found(self, planned: list[tuple[Changes, Group]]) -> None:
        found = {path for changes, _ in planned for path in changes.files}
        if self._reload.undo and not found:
            raise RaydbgError(f"job {self._job} has no reload to take back")
        for file in self._reload.files:
            if file.path not in found and not self._reload.undo:
                name = file.path.rpartition("/")[2]
                raise RaydbgError(f"{_UNCHANGED}: job {self._job} has no {name}, loaded or on its import path")

    def _commit(self, together: SameStep, changed: list[str], planned: list[tuple[Changes, Group]]) -> list[Group]:
        """Change the code at a moment when no changed function runs, so that old code does not call new."""
        names = [name.rpartition(".")[2] for name in changed]
        with together.released_on_error():
            together.hold(names)  # First, since a rank may be waiting for its data workers.
            held = {entry.id for entry in together.ranks}
            others = [entry for entry in self._entries if entry.id not in held and not entry.stopped]
            try:
                if others and names:
                    place = Hold(_SECONDS_TO_LEAVE_FUNCTIONS, self._process_list.deadline, outside_of=names)
                    self._process_list.ask(HOLD, place, others)
                if any(changes.changes_parameters for changes, _ in planned):
                    self._prepare(dataclasses.replace(self._reload, is_held=True))
                return asking.without_ended(self._ask(COMMIT, self._reload))
            except BaseException:
                self._process_list.ask(RELEASE, None, others)
                raise

    def _roll_back(self, done: list[tuple[Changes, Group]], failures: list[Group]) -> None:
        """All or none: take the reload back everywhere, since a process that was silent may have it too."""
        what = asking.describe_failures(failures)
        if self._reload.undo:
            raise RaydbgError(f"the reload is taken back in only some processes:\n{what}")
        groups = self._ask(COMMIT, dataclasses.replace(self._reload, files=[], undo=True, undoes=self._reload.id))
        applied = {entry_id for _, group in done for entry_id in group.ids}
        if stuck := [group for group in asking.without_ended(groups) if group.error and applied & set(group.ids)]:
            raise RaydbgError(f"the reload has failed:\n{what}\nand these keep it:\n{asking.describe_failures(stuck)}")
        raise RaydbgError(f"the reload has failed, and is taken back:\n{what}")

    def _keep(self, result: Reloaded) -> None:
        """Have one long-lived process log and list the reload, and publish it for Ray's other workers."""
        keeper = min(self._entries, key=_how_short_lived)
        errors = []
        if not (self._reload.undo or self._process_list.is_linked(keeper)):
            errors = self._process_list.link([keeper])[1]
        kept = dataclasses.replace(self._reload, files=[], summary=clip(result.summary, _SUMMARY_CHARS))
        for group in self._process_list.ask(KEEP, kept, [keeper]):
            if group.error is not None:
                result.notes.append(f"It is not in the job's log, and Ray's later workers would lack it: {group.error}")
        result.notes += [f"`raydbg breakpoints` cannot list it: {group.error}" for group in errors]
        if "ray.job_id" in keeper.labels and self._reload.is_for_whole_job:
            self._process_list.wake_new_processes([keeper.job], self._entries)

    def _reach_newcomers(self, list_again: Callable[[], ProcessList]) -> None:
        """A data worker that was forked after the listing, but before its parent changed, has the old code."""
        known, jobs = {entry.process for entry in self._entries}, {entry.job for entry in self._entries}
        with list_again() as process_list:
            new = [entry for entry in process_list.entries if entry.job in jobs and entry.process not in known]
            new = [entry for entry in new if node_agent.HOOK in entry.labels]
            new = [entry for entry in new if entry.labels.get(node_agent.ROLE) != node_agent.LAUNCHER]
            for group in asking.without_ended(process_list.ask(COMMIT, self._reload, new)):
                if group.error is not None:
                    self._brokers.on_gap(f"{count(group.count, 'process')} that began meanwhile: {group.error}")


def _how_short_lived(entry: Entry) -> tuple[object, ...]:
    """A Ray job's driver lives longest, and elsewhere a rank."""
    is_worker = node_agent.RAY_WORKER in entry.labels or "ray.actor_id" in entry.labels or "ray.task_id" in entry.labels
    is_child = node_agent.ROLE in entry.labels
    return is_child, "ray.job_id" not in entry.labels, is_worker, entry.rank is None, entry.rank or 0, entry.pid
