"""Holds the armed items that this process has heard of, and keeps the breakpoints that are for it in the table."""

from __future__ import annotations

import dataclasses
import math
import threading
import time
from typing import NamedTuple, TypeVar

from ....common import limits
from ....protocol.armed import EDITOR, ArmedItem, Report
from ....protocol.ls_entry import Entry
from ....protocol.selectors import Selector
from ...integrations import describe
from ...runtime import guard, registry, threads
from ..tracing import every_thread
from ..tracing.breakpoints import EVERY_THREAD, table
from . import membership
from .host import ArmedHost
from .kind import ArmedKind
from .log_sender import LogSender
from .marker_writer import MarkerWriter

Kind = TypeVar("Kind", bound=ArmedKind)

_UNLINKED_SECONDS = 10.0  # A logpoint ends once its lines have had nowhere to go for this long.
_MOST_CHOSEN = 8 * limits.ARMED_ITEMS  # How many ids of chosen items are remembered after those items have ended.
_FORK_SECONDS = 0.25  # By then, most forked children have ended or called exec.


class _Heard(NamedTuple):
    item: ArmedItem
    at: float  # On the monotonic clock.

    @property
    def seconds_left(self) -> float:
        left = self.item.seconds_left
        return math.inf if left is None else left - (time.monotonic() - self.at)


class ArmedItems:
    def __init__(self, host: ArmedHost) -> None:
        self.has_heard = self.starts_ray_job = False
        self.lock = threading.RLock()
        self._host = host
        self._heard: list[_Heard] = []  # As the broker last said.
        self._heard_on = 0  # The number of the link over which the broker said so.
        self._awaited: list[_Heard] = []  # Editors' items from an earlier link. Their editors may be on their way.
        self._editor_ids: set[str] = set()  # The ids of the editors' items that are this job's.
        self._chosen: list[str] = []  # A client has chosen this process for the items with these ids.
        self._is_settle_queued = False
        self._linked_at = time.monotonic()
        self._marker_writer = MarkerWriter()
        self._sender = LogSender(host)
        paths = [feature.armed_kind for feature in registry.features.values() if feature.armed_kind]
        self._kinds: list[ArmedKind] = [registry.load(path)(host, self) for path in paths]

    def kind(self, wanted: type[Kind]) -> Kind:
        return next(kind for kind in self._kinds if isinstance(kind, wanted))

    @property
    def holds_any(self) -> bool:
        return any(kind.holds_any for kind in self._kinds)

    @property
    def may_pause(self) -> bool:
        return any(kind.may_pause for kind in self._kinds)

    @property
    def editor_ids(self) -> list[str]:
        return [heard.item.id for heard in self._heard if heard.item.id in self._editor_ids]

    def has_heard_of(self, job: str) -> bool:
        return any(job in heard.item.jobs for heard in self._heard)

    # Under the link's lock.

    def hear(self, items: list[ArmedItem]) -> None:
        if self._heard_on != self._host.link.links_made:
            self._heard_on = self._host.link.links_made
            self._await_editors()
        self.has_heard = True
        self._heard = [_Heard(item, time.monotonic()) for item in items[: 4 * limits.ARMED_ITEMS]]
        item_ids = {item.id for item in items}
        self._awaited = [heard for heard in self._awaited if heard.item.id not in item_ids]
        self._host.run_in_background(self.settle)

    def _await_editors(self) -> None:
        """Keep the editors' items for a while, since a broker that has restarted knows no editor yet."""
        items = [heard.item for heard in self._heard + self._awaited if heard.item.id in self._editor_ids]
        now = time.monotonic()
        self._awaited = [_Heard(dataclasses.replace(item, seconds_left=_UNLINKED_SECONDS), now) for item in items]

    def tick(self) -> None:
        for kind in self._kinds:
            kind.tick()
        if self._host.link.up:
            self._linked_at = time.monotonic()
        elif time.monotonic() > self._linked_at + _UNLINKED_SECONDS:
            self._heard = [heard for heard in self._heard if not heard.item.needs_client]
        if (self._heard or self.holds_any) and not self._is_settle_queued:
            self._is_settle_queued = True
            self._host.run_in_background(self.settle)

    def send_last_lines(self) -> None:
        self._sender.send()

    # Without the link's lock. These read files, and may call Ray.

    def settle(self) -> None:
        """Bring the table in line with what has been heard, and with what this process is by now."""
        with self.lock:
            self._is_settle_queued = False
            if not threads.is_exiting():
                self._settle(describe.process(self._host.id))

    def follow_settings(self) -> None:
        with self.lock:
            for kind in self._kinds:
                kind.follow_settings()
            self.settle()

    def warn_at_exit(self) -> None:
        for kind in self._kinds:
            kind.warn_at_exit()

    def choose(self, item_ids: list[str]) -> None:
        with self.lock:
            still_armed = {heard.item.id for heard in self._heard}
            old, recent = self._chosen[:-_MOST_CHOSEN], self._chosen[-_MOST_CHOSEN:]
            self._chosen = [item_id for item_id in old if item_id in still_armed] + recent + item_ids

    def is_meant(self, item: ArmedItem, process: Entry) -> bool:
        process.name = process.name or describe.program_name()
        return item.id in self._chosen or Selector(item.on).matches(process)

    def reports(self, item_ids: list[str]) -> list[Report]:
        """Report on the items with these ids that are for this process. With no ids, report on all."""
        with self.lock:
            self.settle()
            have_found = [kind.locate(item_ids) for kind in self._kinds]
            if any(have_found):
                self._arm(anew=True)
            return [report for kind in self._kinds for report in kind.reports(item_ids)]

    def clear_from_settings(self, item_ids: list[str]) -> list[Report]:
        with self.lock:
            reports = [report for kind in self._kinds for report in kind.clear_from_settings(item_ids)]
            self.settle()
            return reports

    def on_task_start(self) -> None:
        """Decide anew, on the task's thread, which items apply. Ray reuses a chosen worker for other tasks."""
        if any(kind.is_narrowed for kind in self._kinds):
            with self.lock:
                process = describe.process(self._host.id)
                if "ray.actor_id" not in process.labels:
                    self._chosen = []
                self._settle(process)
        every_thread.include_this_thread()
        for kind in self._kinds:
            kind.on_task_start()

    def take_over(self, parents: ArmedItems) -> None:
        """Copy the parent's items, in the child of a fork."""
        self._heard = parents._heard
        self._chosen = parents._chosen
        self._editor_ids = parents._editor_ids
        for kind, parents_kind in zip(self._kinds, parents._kinds):
            kind.take_over(parents_kind)
        self._host.watch(_FORK_SECONDS, 0.0)
        self._arm(anew=True)

    def _settle(self, process: Entry) -> None:
        of_the_job = [
            heard
            for heard in self._heard + self._awaited
            if heard.seconds_left > 0 and self._is_of_this_job(heard, process)
        ]
        self._editor_ids = {heard.item.id for heard in of_the_job if heard.item.kind == EDITOR}
        for kind in self._kinds:
            kind.take([heard.item for heard in of_the_job if heard.item.kind in kind.item_kinds], process)
        if self.holds_any and self._host.watched is None:
            self._host.watch(0.0, 0.0)
        have_found = [kind.locate_after_imports() for kind in self._kinds]
        self._arm(anew=any(have_found))
        self._keep_marker(of_the_job, process)

    def _keep_marker(self, of_the_job: list[_Heard], process: Entry) -> None:
        """Write or remove the job's marker. A job that found an editor's marker needs none for that, except on Ray."""
        marked = [
            heard
            for heard in of_the_job
            if heard.item.kind != EDITOR or process.job in heard.item.jobs or "ray.job_id" in process.labels
        ]
        if marked:
            seconds = max((heard.seconds_left for heard in marked if not heard.item.needs_client), default=0.0)
            self._marker_writer.write(process.job, frozenset(heard.item.id for heard in marked), seconds)
        elif self._host.link.up:
            self._marker_writer.remove()

    def _is_of_this_job(self, heard: _Heard, process: Entry) -> bool:
        item = heard.item
        age = item.age + time.monotonic() - heard.at
        if item.kind == EDITOR:
            # A job stays an editor's, though its key changes as its driver connects to Ray.
            is_known = process.job in item.jobs or item.id in self._editor_ids
            return is_known or membership.began_under(item, age, process, starts_ray_job=self.starts_ray_job)
        if item.id in self._chosen or (process.job in item.jobs and any(kind.knows(item) for kind in self._kinds)):
            return True
        return membership.is_for(item, age, process)

    def _arm(self, *, anew: bool) -> None:
        self._sender.serve([source for kind in self._kinds for source in kind.line_sources()])
        wanted = [breakpoint for kind in self._kinds for breakpoint in kind.breakpoints()]
        wanted.sort(key=lambda breakpoint: breakpoint.spec.log is None)  # Logpoints first: a stop skips the rest.
        stopped = {pause.ident for pause in self._host.pauses() if pause.stop}
        before = table.value.of(EVERY_THREAD)
        with guard.Contained("cannot set a breakpoint") as contained:
            if anew or tuple(wanted) != before:
                table.value.change(EVERY_THREAD, add=wanted, remove=before)
                every_thread.refresh(stopped)
            elif wanted:
                every_thread.sweep(stopped)
        if contained.fault:
            for kind in self._kinds:
                kind.on_cannot_trace(f"this process cannot be traced ({contained.fault})")
