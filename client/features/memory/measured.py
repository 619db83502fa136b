"""A process with its report, and with the limit that it shares with others."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from ....common.memory import report, tables
from ....common.memory.report import HOST, OBJECT_STORE, Holder, Limit, Report
from ....protocol.ls_entry import Entry
from ...core.formatting import families


@dataclasses.dataclass
class Measured:
    entry: Entry
    report: Report
    limit: Limit | None = None  # That with the least room.
    seconds_left: float | None = None  # If all that share the limit go on growing as they do.

    @property
    def rate(self) -> float:
        """Its steady growth, in bytes a second."""
        return self.report.growth.steady_rate + self.report.copying.steady_rate

    @property
    def room(self) -> float:
        return float("inf") if self.limit is None else self.limit.bytes - (self.limit.used or 0)

    @property
    def is_child(self) -> bool:
        return families.is_child(self.entry)

    @property
    def family(self) -> tuple[bool, str]:
        return families.family_of(self.entry)

    def to_json(self) -> dict[str, Any]:
        found = self.report
        devices = [
            {
                **{name: value for name, value in vars(device).items() if name != "growth"},
                "growth_per_second": round(device.growth.per_second),
                "holders": list(map(_holder_json, tables.rows_in(found, device.name))),
            }
            for device in found.devices
        ]
        holders = sorted(
            [*tables.rows_in(found, HOST), *tables.rows_in(found, OBJECT_STORE)], key=lambda row: -row.bytes
        )
        return {
            **self.entry.to_json(),
            "pss": found.pss,
            "limit": self.limit and self.limit.bytes,
            "limit_kind": self.limit and self.limit.kind,
            "limit_used": self.limit and self.limit.used,
            "growth_per_second": round(found.growth.per_second + found.copying.steady_rate),
            "is_steady": self.rate > 0,
            "seconds_left": None if self.seconds_left is None else round(self.seconds_left),
            "devices": devices,
            "holders": list(map(_holder_json, holders)),
        }


def _holder_json(holder: Holder) -> dict[str, Any]:
    names = ("path", "bytes", "place", "function", "thread", "what", "is_estimate", "is_partial")
    fields = {name: getattr(holder, name) for name in names}
    return {**fields, "growth_per_second": round(holder.growth_per_second)}


def add_limits(processes: Sequence[Measured]) -> None:
    """Fill in each one's limit, and the time that is left."""
    sharing: dict[tuple[str, str, str], list[Measured]] = {}
    for process in processes:
        process.limit = process.seconds_left = None
        for limit in process.report.limits:
            sharing.setdefault((process.entry.host, limit.kind, limit.name), []).append(process)
    for (_, kind, name), members in sharing.items():
        limit = next(found for found in members[0].report.limits if (found.kind, found.name) == (kind, name))
        if limit.used is None:
            limit = dataclasses.replace(limit, used=sum(member.report.pss - member.report.files for member in members))
        room = limit.bytes - (limit.used or 0)
        if kind == report.SLURM_REQUEST and room < 0:  # Evidently this site does not enforce it.
            continue
        rate = sum(member.rate for member in members)
        if kind != report.ULIMIT:
            rate = max(rate, *map(_rate_of_files, members))
        for member in members:
            if room < member.room:
                member.limit, member.seconds_left = limit, max(room, 0) / rate if rate else None


def _rate_of_files(process: Measured) -> float:
    """Files in /dev/shm are in no process's memory, but count towards its limit."""
    shared = process.report.shared_memory
    return shared.growth.steady_rate if shared is not None and shared.are_files_new else 0.0


def name_of(members: Sequence[Measured]) -> str:
    return families.name_of([member.entry for member in members])
