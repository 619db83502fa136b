"""What `raydbg diff` has found, as text and as JSON."""

from __future__ import annotations

import dataclasses
import re
from typing import Any, NamedTuple

from ....common.text import one_line
from ....protocol.features.diff import Leaf
from ....protocol.ls_entry import Entry
from ....protocol.messages import Group
from ...core.formatting import answers
from .sizing import Size

_MOST_ROWS = 20


class Difference(NamedTuple):
    """One tensor, as some ranks have it and as most do. A leaf is None where they lack it."""

    name: str
    leaf: Leaf | None
    entries: list[Entry]
    usual_leaf: Leaf | None
    usual_entries: list[Entry]
    size: Size | None

    @property
    def detail(self) -> str:
        odd, usual, size = self.leaf, self.usual_leaf, self.size
        if odd is None or usual is None:
            return "it is missing there" if odd is None else "the others lack it"
        if odd.text and usual.text and odd.text != usual.text:
            return f"{odd.text}, not {usual.text}"
        if odd.kind != usual.kind:
            return f"{odd.kind or 'no tensor'}, not {usual.kind or 'no tensor'}"
        if size is None:
            return ""
        counts = ("NaN", size.odd.nan, size.usual.nan), ("Inf", size.odd.inf, size.usual.inf)
        if unequal := [f"{ours:,} {name}, not {theirs:,}" for name, ours, theirs in counts if ours != theirs]:
            return "; ".join(unequal)
        if not size.largest:
            return "only in its last bits, or in where its NaNs and Infs are"
        number = re.sub(r"\.?0*e\+?(-?)0?", r"e\1", f"{size.largest:.1e}").removesuffix("e0")
        return f"max {number}" if size.is_exact else f"max {number} or more"

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            **_members(self.entries),
            "max": self.size and self.size.largest,
            "max_is_exact": bool(self.size and self.size.is_exact),
            "detail": self.detail,
            "compared_with": _members(self.usual_entries),
        }


@dataclasses.dataclass
class Comparison:
    expression: str
    entries: list[Entry]  # The processes that were compared.
    rank_labels: answers.RankLabels
    differences: list[Difference] = dataclasses.field(default_factory=list)
    equal: int = 0  # How many tensors and plain values are the same, bit for bit.
    sharded: int = 0  # How many were not compared, since each rank holds another part of them.
    notes: list[str] = dataclasses.field(default_factory=list)
    left_out: list[Group] = dataclasses.field(default_factory=list)  # Processes that gave no value, with the error.
    unread: list[str] = dataclasses.field(default_factory=list)  # The parts that at least one rank could not read.
    unlisted: list[Entry] = dataclasses.field(default_factory=list)  # Processes whose parts could not be listed.

    @property
    def text(self) -> str:
        by_name: dict[str, list[Difference]] = {}
        for difference in self.differences:
            by_name.setdefault(difference.name, []).append(difference)
        rows = [self._row(variants) for variants in list(by_name.values())[:_MOST_ROWS]]
        if len(by_name) > len(rows):
            rows.append(f"{len(by_name) - len(rows):,} more differ, which --json lists")
        others = f"{self.equal:,} {'other is' if self.equal == 1 else 'others are'} equal"
        if self.unlisted:
            others += f" on {self.rank_labels(self.entries)}"
        if len(rows) == 1 and self.equal:
            rows[0] += f"; {others}"
        elif rows and self.equal:
            rows.append(others)
        elif not rows and (row := self._equal_row()):
            rows.append(row)
        if self.sharded:
            rows.append(f"Not compared: {self.sharded:,} sharded, since each rank holds a part of its own.")
        rows += [
            *self.notes,
            *(f"Left out: {answers.name_members(group, {})}: {group.error}" for group in self.left_out),
        ]
        return "\n".join(map(one_line, rows))

    def to_json(self) -> dict[str, Any]:
        return {
            "expression": self.expression,
            **_members(self.entries),
            "differences": [difference.to_json() for difference in self.differences],
            "equal": self.equal,
            "sharded": self.sharded,
            "notes": self.notes,
            "left_out": answers.to_json(self.left_out),
            "text": self.text,
        }

    def _equal_row(self) -> str:
        """The row for a comparison that found no difference. It is empty if nothing was compared."""
        where = f"equal on {self.rank_labels(self.entries)}"
        if self.equal > 1:
            row = f"{self.equal:,} parts of {self.expression} are {where}"
            return row if self.sharded or self.notes else f"All {row}"
        if self.sharded or self.unread:
            return f"1 part of {self.expression} is {where}" if self.equal else ""
        return f"{self.expression} is {where}" if len(self.entries) > 1 else ""

    def _row(self, variants: list[Difference]) -> str:
        """The row for one tensor. Unless most ranks agree, it names the ranks that the others are compared with."""
        first = variants[0]
        odd = [entry for variant in variants for entry in variant.entries]
        row = f"{first.name} differs on {self.rank_labels(odd)}"
        if len(first.usual_entries) <= len(odd):
            row += f" from {self.rank_labels(first.usual_entries)}"
        if first.detail:
            whose = f"{self.rank_labels(first.entries)}: " if len(variants) > 1 else ""
            row += f" ({whose}{first.detail})"
        return row


def _members(entries: list[Entry]) -> dict[str, Any]:
    return {
        "ranks": sorted(entry.rank for entry in entries if entry.rank is not None),
        "ids": [entry.id for entry in entries],
    }
