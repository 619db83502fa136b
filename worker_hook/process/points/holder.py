"""Holds the points that this process has heard of, and keeps those that are meant for it in the table."""

from __future__ import annotations

import math
import sys
import threading
import time
from collections.abc import Iterable
from typing import NamedTuple

from ....protocol import limits, locations
from ....protocol.locations import Location
from ....protocol.ls_entry import ID_LENGTH, Entry, id_from
from ....protocol.points import Point, Report
from ....protocol.selectors import Selector
from ...frameworks import describe
from ...support import guard, threads
from ...tracing import every_thread
from ...tracing.breakpoints import EVERY_THREAD, table
from . import membership
from .host import Host
from .log_sender import LogSender
from .logging_point import LoggingPoint
from .signpost import Signpost
from .site import Site
from .standing import Standing
from .stopping import Stopping

_UNLINKED_SECONDS = 10.0  # A logpoint ends once its lines have had nowhere to go for this long.
_FORK_SECONDS = 0.25  # By then, most forked children have ended or called exec.


class _Heard(NamedTuple):
    point: Point
    at: float

    @property
    def seconds_left(self) -> float:
        left = self.point.seconds_left
        return math.inf if left is None else left - (time.monotonic() - self.at)


class Holder:
    def __init__(self, host: Host) -> None:
        self.has_heard = False
        self._host = host
        self._heard: list[_Heard] = []  # As the broker last said.
        self._held: list[Standing] = []  # Those of this job, and those of RAYDBG_BREAK.
        self._meant: list[Standing] = []  # Those of them that are for this process.
        self._own: list[Stopping] = []  # Those of RAYDBG_BREAK.
        self._chosen: set[str] = set()  # A client has chosen this process for these.
        self._made: dict[str, Standing] = {}  # By id. One that comes back, as after a broker's restart, keeps its hits.
        self._settling = threading.RLock()  # It comes before the link's lock.
        self._is_due = False
        self._linked_at, self._modules = time.monotonic(), 0
        self._signpost, self._sender = Signpost(), LogSender(host)

    @property
    def holds_any(self) -> bool:
        return bool(self._held)

    @property
    def from_setting(self) -> list[Stopping]:
        return self._own

    def has_heard_of(self, job: str) -> bool:
        return any(job in each.point.jobs for each in self._heard)

    # Under the link's lock.

    def hear(self, points: list[Point]) -> None:
        self.has_heard, self._heard = True, [_Heard(each, time.monotonic()) for each in points[: 4 * limits.POINTS]]
        self._host.run_aside(self.settle)

    def tick(self) -> None:
        for each in self._meant:
            each.cut_slow_expressions()
        if self._host.link.up:
            self._linked_at = time.monotonic()
        elif time.monotonic() > self._linked_at + _UNLINKED_SECONDS:
            self._heard = [each for each in self._heard if each.point.message is None]
        if (self._heard or self._held) and not self._is_due:
            self._is_due = True
            self._host.run_aside(self.settle)

    def send_last_lines(self) -> None:
        self._sender.send()

    # Without it. These read files, and may call Ray.

    def settle(self) -> None:
        """Bring the table in line with what has been heard, and with what this process is by now."""
        with self._settling:
            self._is_due = False
            if not threads.is_exiting():
                self._settle(describe.process(self._host.id))

    def add_from_setting(self, places: list[Location]) -> None:
        from _blake2 import blake2b

        with self._settling:
            known = {each.site.location: each for each in self._own}
            self._own = []
            for place in places:
                point = Point(id_from(blake2b(ascii(place).encode(), digest_size=ID_LENGTH).digest()), str(place), [])
                self._own.append(known.get(place) or Stopping(point, Site(place), self._host, is_from_setting=True))
            self.settle()

    def choose(self, point_ids: Iterable[str]) -> None:
        with self._settling:
            self._chosen.update(point_ids)

    def reports(self, point_ids: list[str]) -> list[Report]:
        """On those of these that are for this process. With no ids, on all."""
        with self._settling:
            self.settle()
            asked = [each for each in self._meant if each.point.id in point_ids or not point_ids]
            if [each for each in asked if each.site.search()]:
                self._arm(anew=True)
            return [each.report() for each in asked]

    def clear_from_setting(self, point_ids: list[str]) -> list[Report]:
        with self._settling:
            cleared = [each for each in self._own if each.point.id in point_ids or not point_ids]
            self._own = [each for each in self._own if each not in cleared]
            self.settle()
            return [each.report() for each in cleared]

    def on_task_start(self) -> None:
        """On the task's thread. Ray reuses a worker for other tasks than the one that was chosen."""
        if any(each.point.on != "all" for each in self._held):
            with self._settling:
                process = describe.process(self._host.id)
                if "ray.actor_id" not in process.labels:
                    self._chosen.clear()
                self._settle(process)
        every_thread.include_this_thread()

    def take_over(self, parents: Holder) -> None:
        """In the child of a fork. It counts its own hits."""
        self._heard, self._chosen = parents._heard, parents._chosen
        self._own = [Stopping(each.point, each.site, self._host, is_from_setting=True) for each in parents._own]
        inherited = [self._make(each.point, each.site) for each in parents._held if each not in parents._own]
        self._held = [*inherited, *self._own]
        meant = {each.point.id for each in parents._meant}
        self._meant = [each for each in self._held if each.point.id in meant]
        self._host.watch(_FORK_SECONDS, 0.0)
        self._arm(anew=True)

    def _settle(self, process: Entry) -> None:
        heard = [each for each in self._heard if each.seconds_left > 0 and self._is_of_this_job(each, process)]
        held = [self._made.get(each.point.id) or self._make(each.point, None) for each in heard]
        self._meant = [each for each in held if self._is_meant(each.point, process)] + list(self._own)
        self._held = [*held, *self._own]
        if self._held and self._host.watched is None:
            self._host.watch(0.0, 0.0)
        self._arm(anew=self._find_late_names())
        if heard:
            lives = [each.seconds_left for each in heard if each.point.message is None]
            self._signpost.show(process.job, frozenset(each.point.id for each in heard), max(lives, default=0.0))
        elif self._host.link.up:
            self._signpost.hide()

    def _is_of_this_job(self, heard: _Heard, process: Entry) -> bool:
        point = heard.point
        if point.id in self._chosen or (point.id in self._made and process.job in point.jobs):
            return True
        return membership.is_for(point, point.age + time.monotonic() - heard.at, process)

    def _is_meant(self, point: Point, process: Entry) -> bool:
        process.name = process.name or describe.program_name()
        return point.id in self._chosen or Selector(point.on).matches(process)

    def _make(self, point: Point, site: Site | None) -> Standing:
        site = site or Site(locations.parse(point.location))
        for point_id in list(self._made)[: -8 * limits.POINTS]:
            if self._made[point_id] not in self._held:
                del self._made[point_id]
                self._chosen.discard(point_id)
        made = Stopping(point, site, self._host) if point.message is None else LoggingPoint(point, site)
        self._made[point.id] = made
        return made

    def _find_late_names(self) -> bool:
        """A name such as torch.nn.Linear.forward can be followed only once its modules are whole."""
        before, self._modules = self._modules, len(sys.modules)
        sites = [each.site for each in self._meant if each.site.location.function and before not in (0, self._modules)]
        return bool([site for site in sites if site.search()])

    def _arm(self, *, anew: bool) -> None:
        self._sender.serve([each for each in self._meant if isinstance(each, LoggingPoint)])
        # Logpoints first, since a stop ends their owner's turn.
        live = sorted((each for each in self._meant if each.is_live), key=lambda each: isinstance(each, Stopping))
        stopped = {pause.ident for pause in self._host.pauses() if pause.stop}
        before = table.value.of(EVERY_THREAD)
        with guard.Contained("cannot set a breakpoint") as contained:
            if anew or tuple(live) != before:
                table.value.change(EVERY_THREAD, add=live, remove=before)
                every_thread.refresh(stopped)
            elif live:
                every_thread.sweep(stopped)
        for each in live if contained.fault else ():
            each.turn_off(f"this process cannot be traced ({contained.fault})")
