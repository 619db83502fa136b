"""Shows folded answers: those of `eval`, `continue` and `pause`."""

from __future__ import annotations

from typing import Any

from ...protocol.fold import ranks_of
from ...protocol.messages import Group
from ...protocol.spelling import count, name_ranks
from ...protocol.text import one_line, plain

_IDS_SHOWN = 4
_WIDEST_VALUE = 50


def name_members(group: Group) -> str:
    """By rank where the ranks tell them apart, and otherwise by id."""
    if group.ranks and len(ranks_of(group)) == group.count:
        return name_ranks(group.ranks)
    ids = ", ".join(group.ids[:_IDS_SHOWN]) + (", ..." if group.count > _IDS_SHOWN else "")
    ranks = f" ({name_ranks(group.ranks)})" if group.ranks else ""
    return one_line(ids if group.count == 1 else f"{count(group.count, 'task')}: {ids}") + ranks


def render(groups: list[Group]) -> str:
    texts = [plain(f"*** {group.error}" if group.error is not None else group.value or "") for group in groups]
    short = [text for text in texts if len(text) <= _WIDEST_VALUE and "\n" not in text]
    width = max(map(len, short), default=0)
    rows = []
    for group, text in zip(groups, texts):
        if len(text) <= _WIDEST_VALUE and "\n" not in text:
            rows.append(f"{text:{width}}  {name_members(group)}")
        else:
            rows += [f"{name_members(group)}:", *(f"    {line}" for line in text.splitlines())]
    return "".join(f"{row}\n" for row in rows)


def to_json(groups: list[Group]) -> list[dict[str, Any]]:
    return [{"value": each.value, "error": each.error, "ids": each.ids, "ranks": ranks_of(each)} for each in groups]
