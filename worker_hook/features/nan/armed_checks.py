"""The NaN checks among a process's armed items. The check's own code is loaded only once one is armed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ....protocol import armed
from ....protocol.armed import ArmedItem, Report
from ....protocol.ls_entry import Entry
from ...core.armed.host import ArmedHost
from ...core.armed.kind import ArmedKind, KindOwner
from ...runtime import guard, settings

if TYPE_CHECKING:
    from .armed_check import NanCheck

_SETTINGS_ID = "nan"


class ArmedChecks(ArmedKind):
    item_kinds = (armed.NAN,)

    def __init__(self, host: ArmedHost, owner: KindOwner) -> None:
        super().__init__(host, owner)
        self._checks: dict[str, NanCheck] = {}  # The checks that are meant for this process, by id.
        self._of_the_job: list[ArmedItem] = []
        self._setting: ArmedItem | None = None
        self._is_on = False

    @property
    def holds_any(self) -> bool:
        return bool(self._of_the_job or self._setting)

    @property
    def may_pause(self) -> bool:
        return self.holds_any

    @property
    def is_narrowed(self) -> bool:
        return any(item.on != "all" for item in self._of_the_job)

    def follow_settings(self) -> None:
        level = settings.nan()
        self._setting = armed.nan_check(_SETTINGS_ID, level) if level else None

    def take(self, items: list[ArmedItem], process: Entry) -> None:
        self._take(items, [item for item in items if self.owner.is_meant(item, process)])

    def take_over(self, parents: ArmedChecks) -> None:
        self._setting, self._is_on = parents._setting, parents._is_on
        meant = [check.item for check in parents._checks.values() if not check.is_from_setting]
        self._take(parents._of_the_job, meant)

    def reports(self, item_ids: list[str]) -> list[Report]:
        return [check.report() for item_id, check in self._checks.items() if item_id in item_ids or not item_ids]

    def clear_from_settings(self, item_ids: list[str]) -> list[Report]:
        if item_ids and _SETTINGS_ID not in item_ids:
            return []
        self._setting = None
        return self.reports([_SETTINGS_ID])

    def on_task_start(self) -> None:
        if self._is_on:
            from . import switch

            switch.include_this_thread()

    def _take(self, of_the_job: list[ArmedItem], meant: list[ArmedItem]) -> None:
        self._of_the_job = of_the_job
        if meant or self._setting or self._is_on:
            with guard.Contained("cannot turn the NaN check on or off") as contained:
                self._switch([*meant, *filter(None, [self._setting])])
            for check in self._checks.values():
                check.fault = check.fault or contained.fault

    def _switch(self, wanted: list[ArmedItem]) -> None:
        """Keep just the wanted checks. If there are several, the full check wins."""
        from . import switch
        from .armed_check import NanCheck

        known = {key: check for key, check in self._checks.items() if not check.is_from_setting or check.item in wanted}
        self._checks = {
            item.id: known.get(item.id) or NanCheck(item, is_from_setting=item is self._setting) for item in wanted
        }
        subscribers = sorted(
            (check.subscriber for check in self._checks.values()), key=lambda subscriber: subscriber.level != armed.FULL
        )
        self._is_on = bool(subscribers)
        switch.subscribe_process(next(iter(subscribers), None))
