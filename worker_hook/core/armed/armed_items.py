"""Holds the points that this process has heard of, and keeps those that are meant for it in the table."""

from __future__ import annotations

import dataclasses
import math
import sys
import threading
import time
from collections.abc import Iterable
from typing import NamedTuple

from ....common import limits, locations
from ....common.locations import Location
from ....protocol.armed import EDITOR, NAN, ArmedItem, Report
from ....protocol.ls_entry import ID_LENGTH, Entry, id_from
from ....protocol.selectors import Selector
from ...features.breakpoints.job_breakpoint import JobBreakpoint
from ...features.breakpoints.logpoint import Logpoint
from ...features.breakpoints.resolved_location import ResolvedLocation
from ...features.breakpoints.stopping import Stopping
from ...features.nan.armed_checks import NanChecks
from ...frontends.editor.armed_editors import Editors
from ...integrations import describe
from ...runtime import guard, threads
from ..tracing import every_thread
from ..tracing.breakpoints import EVERY_THREAD, table
from . import membership
from .host import Host
from .log_sender import LogSender
from .marker_writer import MarkerWriter

_UNLINKED_SECONDS = 10.0  # A logpoint ends once its lines have had nowhere to go for this long.
_FORK_SECONDS = 0.25  # By then, most forked children have ended or called exec.


class _Heard(NamedTuple):
    item: ArmedItem
    at: float

    @property
    def seconds_left(self) -> float:
        left = self.item.seconds_left
        return math.inf if left is None else left - (time.monotonic() - self.at)


class ArmedItems:
    def __init__(self, host: Host) -> None:
        self.has_heard = self.starts_ray_job = False
        self._host = host
        self._heard: list[_Heard] = []  # As the broker last said.
        self._held: list[JobBreakpoint] = []  # Those of this job, and those of RAYDBG_BREAK.
        self._meant: list[JobBreakpoint] = []  # Those of them that are for this process.
        self._own: list[Stopping] = []  # Those of RAYDBG_BREAK.
        self._chosen: set[str] = set()  # A client has chosen this process for these.
        self._made: dict[
            str, JobBreakpoint
        ] = {}  # By id. One that comes back, as after a broker's restart, keeps its hits.
        self._settling = threading.RLock()  # It comes before the link's lock.
        self.editors = Editors(host, self.settle, self._settling)
        self.nan_checks = NanChecks(host)
        self._is_due = False
        self._heard_on = 0  # Which link, by its number.
        self._awaited: list[_Heard] = []  # Editors' points from an earlier link. Their editors may be on their way.
        self._linked_at, self._modules = time.monotonic(), 0
        self._marker_writer, self._sender = MarkerWriter(), LogSender(host)

    @property
    def holds_any(self) -> bool:
        return bool(self._held or self.editors or self.nan_checks)

    @property
    def may_pause(self) -> bool:
        """Whether a point of the job's would stop a thread, in this process or in another."""
        stopping = [each for each in self._held if isinstance(each, Stopping) and not (each.why_off or each.is_done)]
        return bool(stopping or self.nan_checks or self.editors.breakpoints)

    @property
    def editor_ids(self) -> list[str]:
        return [each.item.id for each in self._heard if self.editors.has(each.item)]

    @property
    def from_setting(self) -> list[Stopping]:
        return self._own

    def has_heard_of(self, job: str) -> bool:
        return any(job in each.item.jobs for each in self._heard)

    # Under the link's lock.

    def hear(self, points: list[ArmedItem]) -> None:
        if self._heard_on != self._host.link.links_made:
            self._heard_on = self._host.link.links_made
            self._await_editors()
        self.has_heard, self._heard = (
            True,
            [_Heard(each, time.monotonic()) for each in points[: 4 * limits.ARMED_ITEMS]],
        )
        self._awaited = [each for each in self._awaited if not any(it.id == each.item.id for it in points)]
        self._host.run_in_background(self.settle)

    def _await_editors(self) -> None:
        """A broker that has restarted knows no editor yet."""
        now, theirs = time.monotonic(), [each for each in self._heard + self._awaited if self.editors.has(each.item)]
        self._awaited = [_Heard(dataclasses.replace(it.item, seconds_left=_UNLINKED_SECONDS), now) for it in theirs]

    def tick(self) -> None:
        for each in self._meant:
            each.cut_slow_expressions()
        if self._host.link.up:
            self._linked_at = time.monotonic()
        elif time.monotonic() > self._linked_at + _UNLINKED_SECONDS:
            self._heard = [each for each in self._heard if not each.item.needs_client]
        if (self._heard or self.holds_any) and not self._is_due:
            self._is_due = True
            self._host.run_in_background(self.settle)

    def send_last_lines(self) -> None:
        self._sender.send()

    # Without it. These read files, and may call Ray.

    def settle(self) -> None:
        """Bring the table in line with what has been heard, and with what this process is by now."""
        with self._settling:
            self._is_due = False
            if not threads.is_exiting():
                self._settle(describe.process(self._host.id))

    def add_from_setting(self, places: list[Location], nan_level: str) -> None:
        from _blake2 import blake2b

        with self._settling:
            known = {each.site.location: each for each in self._own}
            self._own = []
            for place in places:
                item = ArmedItem(
                    id_from(blake2b(ascii(place).encode(), digest_size=ID_LENGTH).digest()), str(place), []
                )
                self._own.append(
                    known.get(place) or Stopping(item, ResolvedLocation(place), self._host, is_from_setting=True)
                )
            self.nan_checks.follow_setting(nan_level)
            self.settle()

    def choose(self, item_ids: Iterable[str]) -> None:
        with self._settling:
            self._chosen.update(item_ids)

    def reports(self, item_ids: list[str]) -> list[Report]:
        """On those of these that are for this process. With no ids, on all."""
        with self._settling:
            self.settle()
            asked = [each for each in self._meant if each.item.id in item_ids or not item_ids]
            if [each for each in asked if each.site.search()]:
                self._arm(anew=True)
            return (
                [each.report() for each in asked] + self.editors.reports(item_ids) + self.nan_checks.reports(item_ids)
            )

    def clear_from_setting(self, item_ids: list[str]) -> list[Report]:
        with self._settling:
            cleared = [each for each in self._own if each.item.id in item_ids or not item_ids]
            self._own = [each for each in self._own if each not in cleared]
            checks = self.nan_checks.clear_from_setting(item_ids)
            self.settle()
            return [each.report() for each in cleared] + checks

    def on_task_start(self) -> None:
        """On the task's thread. Ray reuses a worker for other tasks than the one that was chosen."""
        if any(each.item.on != "all" for each in self._held) or self.editors.is_narrowed or self.nan_checks.is_narrowed:
            with self._settling:
                process = describe.process(self._host.id)
                if "ray.actor_id" not in process.labels:
                    self._chosen.clear()
                self._settle(process)
        every_thread.include_this_thread()
        self.nan_checks.include_this_thread()

    def take_over(self, parents: ArmedItems) -> None:
        """In the child of a fork. It counts its own hits."""
        self._heard, self._chosen = parents._heard, parents._chosen
        self._own = [Stopping(each.item, each.site, self._host, is_from_setting=True) for each in parents._own]
        inherited = [self._make(each.item, each.site) for each in parents._held if each not in parents._own]
        self._held = [*inherited, *self._own]
        meant = {each.item.id for each in parents._meant}
        self._meant = [each for each in self._held if each.item.id in meant]
        self.editors.take_over(parents.editors)
        self.nan_checks.take_over(parents.nan_checks)
        self._host.watch(_FORK_SECONDS, 0.0)
        self._arm(anew=True)

    def _settle(self, process: Entry) -> None:
        standing = [each for each in self._heard + self._awaited if each.seconds_left > 0]
        heard = [each for each in standing if self._is_of_this_job(each, process)]
        self.editors.take([each.item for each in heard if each.item.kind == EDITOR], process)
        own = [each.item for each in heard if each.item.kind != EDITOR]
        checks = [each for each in own if each.kind == NAN]
        self.nan_checks.take(checks, [each for each in checks if self._is_meant(each, process)])
        held = [self._made.get(item.id) or self._make(item, None) for item in own if item.kind != NAN]
        self._meant = [each for each in held if self._is_meant(each.item, process)] + list(self._own)
        self._held = [*held, *self._own]
        if self.holds_any and self._host.watched is None:
            self._host.watch(0.0, 0.0)
        self._arm(anew=self._find_late_names())
        # A job that has found the editors' sign needs none of its own, unless its workers are Ray's.
        if signed := [
            it for it in heard if process.job in it.item.jobs or it.item in own or "ray.job_id" in process.labels
        ]:
            lives = [each.seconds_left for each in signed if not each.item.needs_client]
            self._marker_writer.show(process.job, frozenset(each.item.id for each in signed), max(lives, default=0.0))
        elif self._host.link.up:
            self._marker_writer.hide()

    def _is_of_this_job(self, heard: _Heard, process: Entry) -> bool:
        item, age = heard.item, heard.item.age + time.monotonic() - heard.at
        if item.kind == EDITOR:
            is_known = process.job in item.jobs or self.editors.has(item)
            return is_known or membership.began_under(item, age, process, starts_ray_job=self.starts_ray_job)
        if item.id in self._chosen or (item.id in self._made and process.job in item.jobs):
            return True
        return membership.is_for(item, age, process)

    def _is_meant(self, item: ArmedItem, process: Entry) -> bool:
        process.name = process.name or describe.program_name()
        return item.id in self._chosen or Selector(item.on).matches(process)

    def _make(self, item: ArmedItem, site: ResolvedLocation | None) -> JobBreakpoint:
        site = site or ResolvedLocation(locations.parse(item.location))
        for item_id in list(self._made)[: -8 * limits.ARMED_ITEMS]:
            if self._made[item_id] not in self._held:
                del self._made[item_id]
                self._chosen.discard(item_id)
        made = Stopping(item, site, self._host) if item.message is None else Logpoint(item, site)
        self._made[item.id] = made
        return made

    def _find_late_names(self) -> bool:
        """A name such as torch.nn.Linear.forward can be followed only once its modules are whole."""
        before, self._modules = self._modules, len(sys.modules)
        sites = [each.site for each in self._meant if each.site.location.function and before not in (0, self._modules)]
        return bool([site for site in sites if site.search()])

    def _arm(self, *, anew: bool) -> None:
        self._sender.serve([*(each for each in self._meant if isinstance(each, Logpoint)), *self.editors.queues])
        # Logpoints first, since a stop ends their owner's turn.
        standing = [each for each in self._meant if each.is_live]
        rows = [*self.editors.breakpoints, *standing]
        live = sorted(rows, key=lambda each: each.action is None and not isinstance(each, Logpoint))
        stopped = {pause.ident for pause in self._host.pauses() if pause.stop}
        before = table.value.of(EVERY_THREAD)
        with guard.Contained("cannot set a breakpoint") as contained:
            if anew or tuple(live) != before:
                table.value.change(EVERY_THREAD, add=live, remove=before)
                every_thread.refresh(stopped)
            elif live:
                every_thread.sweep(stopped)
        for each in standing if contained.fault else ():
            each.turn_off(f"this process cannot be traced ({contained.fault})")
