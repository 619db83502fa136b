"""Finds the `if` that lets only some ranks reach a thread's line."""

from __future__ import annotations

import ast
import re
from types import FrameType

from ....common.text import clip
from ....protocol.ls_entry import place
from ...core.inspection import frames
from . import static

_OF_THE_RANK = re.compile(r"rank|main_process|is_master|global_zero|process_zero|process_index", re.IGNORECASE)


def around(stack: list[FrameType], trees: static.Trees) -> str:
    """The innermost such test, with its place. Empty if there is none. The innermost frame comes first."""
    for frame in filter(frames.is_users, stack):
        line = frames.line_of(frame)
        for node in reversed(trees.nodes_of(frame)):
            if isinstance(node, ast.If) and node.body[0].lineno <= line <= (node.body[-1].end_lineno or 0):
                test = ast.unparse(node.test)
                if _OF_THE_RANK.search(test):
                    return f"`if {clip(test, 80)}` at {place(frames.file_of(frame), node.lineno)}"
    return ""
