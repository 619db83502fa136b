"""The breakpoints and logpoints that this process holds for its job, those of RAYDBG_BREAK included."""

from __future__ import annotations

import sys

from ....common import limits, locations
from ....common.locations import Location
from ....common.text import one_line
from ....protocol import armed
from ....protocol.armed import ArmedItem, Report
from ....protocol.ls_entry import ID_LENGTH, Entry, id_from
from ...core.armed.host import ArmedHost
from ...core.armed.kind import ArmedKind, KindOwner, LineSource
from ...core.tracing.breakpoint import Breakpoint
from ...runtime import guard, settings
from .job_breakpoint import JobBreakpoint
from .logpoint import Logpoint
from .resolved_location import ResolvedLocation


class ArmedBreakpoints(ArmedKind):
    item_kinds = (armed.BREAKPOINT, armed.LOGPOINT)

    def __init__(self, host: ArmedHost, owner: KindOwner) -> None:
        super().__init__(host, owner)
        self.from_setting: list[JobBreakpoint] = []
        self._held: list[JobBreakpoint] = []  # The job's breakpoints, and those of RAYDBG_BREAK.
        self._meant: list[JobBreakpoint] = []  # The held ones that are for this process.
        self._made: dict[str, JobBreakpoint] = {}  # By id. One that comes back, as after a restart, keeps its hits.
        self._module_count = 0

    @property
    def holds_any(self) -> bool:
        return bool(self._held)

    @property
    def may_pause(self) -> bool:
        return any(not (held.has_ended or isinstance(held, Logpoint)) for held in self._held)

    @property
    def is_narrowed(self) -> bool:
        return any(held.item.on != "all" for held in self._held)

    def knows(self, item: ArmedItem) -> bool:
        return item.id in self._made

    def take(self, items: list[ArmedItem], process: Entry) -> None:
        of_the_job = [self._made.get(item.id) or self._make(item, None) for item in items]
        self._meant = [held for held in of_the_job if self.owner.is_meant(held.item, process)] + self.from_setting
        self._held = of_the_job + self.from_setting

    def take_over(self, parents: ArmedBreakpoints) -> None:
        self.from_setting = [
            JobBreakpoint(held.item, held.resolved, self.host, is_from_setting=True) for held in parents.from_setting
        ]
        inherited = [self._make(held.item, held.resolved) for held in parents._held if not held.is_from_setting]
        self._held = inherited + self.from_setting
        meant_ids = {held.item.id for held in parents._meant}
        self._meant = [held for held in self._held if held.item.id in meant_ids]

    def breakpoints(self) -> list[Breakpoint]:
        return [held.breakpoint for held in self._meant if held.is_live]

    def line_sources(self) -> list[LineSource]:
        return [held for held in self._meant if isinstance(held, Logpoint)]

    def reports(self, item_ids: list[str]) -> list[Report]:
        return [held.report() for held in _with_ids(self._meant, item_ids)]

    def locate(self, item_ids: list[str]) -> bool:
        have_found = [held.resolved.search() for held in _with_ids(self._meant, item_ids)]
        return any(have_found)

    def locate_after_imports(self) -> bool:
        """Search again if there are new modules. A name such as torch.nn.Linear.forward needs its modules whole."""
        before, self._module_count = self._module_count, len(sys.modules)
        if before in (0, self._module_count):
            return False
        have_found = [held.resolved.search() for held in self._meant if held.resolved.location.function]
        return any(have_found)

    def follow_settings(self) -> None:
        known = {held.resolved.location: held for held in self.from_setting}
        self.from_setting = [known.get(place) or self._make_from_setting(place) for place in settings.breakpoints()]

    def clear_from_settings(self, item_ids: list[str]) -> list[Report]:
        cleared = _with_ids(self.from_setting, item_ids)
        self.from_setting = [held for held in self.from_setting if held not in cleared]
        return [held.report() for held in cleared]

    def warn_at_exit(self) -> None:
        """Warn of each location of RAYDBG_BREAK that was never found, since nobody has been told."""
        for held in self.from_setting:
            held.resolved.search()
            found = held.resolved.search_result
            problems = {
                armed.MISSING: found.detail,
                armed.AMBIGUOUS: f"it may mean {found.detail}; give more of the name",
                armed.NO_CODE: f"no code is on that line or after it; {found.detail}",
                armed.COMPILED: found.detail,
            }
            if found.state in problems:
                guard.warn(one_line(f"the breakpoint at {held.item.location} was never set: {problems[found.state]}"))

    def on_cannot_trace(self, why: str) -> None:
        for breakpoint in self.breakpoints():
            breakpoint.turn_off(why)

    def tick(self) -> None:
        for held in self._meant:
            held.breakpoint.cut_slow_expressions()

    def _make(self, item: ArmedItem, resolved: ResolvedLocation | None) -> JobBreakpoint:
        for old_id in list(self._made)[: -8 * limits.ARMED_ITEMS]:
            if self._made[old_id] not in self._held:
                del self._made[old_id]
        resolved = resolved or ResolvedLocation(locations.parse(item.location))
        kind = JobBreakpoint if item.message is None else Logpoint
        self._made[item.id] = kind(item, resolved, self.host)
        return self._made[item.id]

    def _make_from_setting(self, place: Location) -> JobBreakpoint:
        """Make a breakpoint of RAYDBG_BREAK, with an id that is the same in every process."""
        from _blake2 import blake2b

        item = ArmedItem(id_from(blake2b(ascii(place).encode(), digest_size=ID_LENGTH).digest()), str(place), [])
        return JobBreakpoint(item, ResolvedLocation(place), self.host, is_from_setting=True)


def _with_ids(candidates: list[JobBreakpoint], item_ids: list[str]) -> list[JobBreakpoint]:
    """The candidates with these ids. With no ids, all of them."""
    return [held for held in candidates if held.item.id in item_ids or not item_ids]
