"""A profile as one page, with a flame graph that can set one rank against the rest. Plotly draws it."""

from __future__ import annotations

import html
import json
from collections.abc import Sequence
from importlib import resources
from string import Template
from typing import Any

from . import groups
from .profiled import Profiled
from .stacks import Function, Stack

_MOST_ALONE = 128  # Of one family, so many can be chosen singly. The suspects come first.
_LEAST_SHARE = 0.002
ROOT = 0


class _CallTree:
    """Numbers each path of functions. Lines are left out, so that a function is one box."""

    def __init__(self) -> None:
        self.nodes: list[dict[str, Any]] = [{"name": "all", "file": "", "library": True, "parent": None}]
        self._numbers: dict[tuple[int, Function], int] = {}
        self._paths: dict[Stack, list[int]] = {}

    def shares_in(self, members: Sequence[Profiled]) -> dict[int, float]:
        """Each node's share of their time, with that of its callees."""
        shares: dict[int, float] = {}
        for stack, share in groups.average(members, lambda use: use.shares).items():
            for node in self._path_of(stack):
                shares[node] = shares.get(node, 0.0) + share
        return {node: round(share, 5) for node, share in shares.items() if share >= _LEAST_SHARE}

    def _path_of(self, stack: Stack) -> list[int]:
        if stack not in self._paths:
            path = self._paths[stack] = [ROOT]
            for frame in stack.frames:
                function = Function.at(frame)
                node = self._numbers.setdefault((path[-1], function), len(self.nodes))
                if node == len(self.nodes):
                    self.nodes.append(
                        {"name": function.title, "file": function.file, "library": frame.library, "parent": path[-1]}
                    )
                path.append(node)
        return self._paths[stack]


def render(processes: Sequence[Profiled], suspects: Sequence[Profiled], title: str) -> str:
    from plotly.offline import get_plotlyjs

    by_family: dict[str | tuple[bool, str], list[Profiled]] = {}
    for process in processes:
        key = "tasks" if groups.runs_tasks(process) else process.family
        by_family.setdefault(key, []).append(process)
    tree, suspected = _CallTree(), set(suspects)
    shown = []
    for key, members in by_family.items():
        alone = sorted(members, key=lambda member: member not in suspected)[:_MOST_ALONE] if members[1:] else []
        shown.append(
            {
                "name": f"{len(members):,} workers that run tasks" if key == "tasks" else groups.name_of(members),
                "size": len(members),
                "shares": tree.shares_in(members),
                "members": [
                    {"name": groups.name_of([one]), "shares": tree.shares_in([one]), "isSuspect": one in suspected}
                    for one in alone
                ],
            }
        )
    profile = json.dumps({"nodes": tree.nodes, "groups": shown}).replace("<", "\\u003c")  # It stands inside a script.
    page = Template(resources.files(__package__).joinpath("flame_graph.html").read_text(encoding="utf-8"))
    return page.substitute(title=html.escape(title), profile=profile, plotly=get_plotlyjs())
