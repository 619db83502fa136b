"""Turns an editor's steps into motions, and lists the calls that Step Into Target offers. For the stopped thread."""

from __future__ import annotations

import ast
import dis
import itertools
import sys
from types import FrameType
from typing import NamedTuple

from ....common import outline
from ....common.text import clip, one_line
from ...core.inspection import frames, source
from ...core.tracing.step_plan import StepKind, StepPlan
from ...cpython import statements
from ...runtime import job_warnings

MOVES = {"continue": StepKind.CONTINUE, "next": StepKind.NEXT, "stepIn": StepKind.STEP, "stepOut": StepKind.OUT}
_OWN_CODE = (ast.Lambda, ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)


class StepTarget(NamedTuple):
    label: str
    offsets: range  # Where the frame is while it makes the call.

    @property
    def is_remote(self) -> bool:
        return self.label.endswith(".remote")


def plan(kind: StepKind, frame: FrameType, *, my_code: bool, keeps_results: bool) -> StepPlan:
    if kind is StepKind.CONTINUE:
        return StepPlan(kind)
    made = StepPlan(kind, frame, lines_only=True, shows_exit=True, keeps_results=keeps_results)
    made.my_code = my_code and frames.is_written_by_user(frame)
    # Python 3.12 and later report a comprehension's line for each item.
    if (found := statements.outline_of_text(_text(frame))) is not None:
        spans = (each for each in found.with_comprehensions if frames.line_of(frame) in each)
        made.passed_lines = range(0) if frame.f_code.co_name.endswith("comp>") else next(spans, range(0))
    return made


def calls_ahead(frame: FrameType) -> list[StepTarget]:
    """Those that the frame's present statement has yet to make, in order."""
    try:
        with job_warnings.ignored():
            tree = ast.parse(_text(frame))
    except (SyntaxError, ValueError, RecursionError):
        return []
    line = frames.line_of(frame)
    heads = (_calls_in(each) for each in ast.walk(tree) if isinstance(each, ast.stmt))
    nodes = next((calls for calls in heads if any(it.lineno <= line <= (it.end_lineno or 0) for it in calls)), [])
    span = range(min((it.lineno for it in nodes), default=0), max((it.end_lineno or 0 for it in nodes), default=0) + 1)
    listed = list(outline.instructions(frame.f_code))
    made = [
        (each, range((before if before.opname == "PRECALL" else each).offset, after.offset))
        for (before, _), (each, its_line), (after, _) in zip(listed, listed[1:], listed[2:])
        if its_line in span and each.opname.startswith("CALL") and "INTRINSIC" not in each.opname
    ]
    if sys.version_info >= (3, 11):
        by_end = {(it.end_lineno, it.end_col_offset): it for it in nodes}
        places = [(each.positions or dis.Positions(), offsets) for each, offsets in made]
        pairs = [(by_end.get((place.end_lineno, place.end_col_offset)), offsets) for place, offsets in places]
    else:  # The order has to do.
        pairs = [(node, offsets) for node, (_, offsets) in zip(nodes, made)] if len(nodes) == len(made) else []
    ahead = [(node, offsets) for node, offsets in pairs if node is not None and offsets.start > frame.f_lasti]
    # Python makes a `finally` block, or a loop's condition, more than once.
    first = dict(reversed(ahead))
    return [StepTarget(one_line(clip(ast.unparse(node.func), 100)), it) for node, it in ahead if first[node] is it]


def _calls_in(node: ast.AST) -> list[ast.Call]:
    """In the order in which they are made, without those of the statements in its body."""
    children = (it for it in ast.iter_child_nodes(node) if not isinstance(it, (ast.stmt, *_OWN_CODE)))
    return [*itertools.chain(*map(_calls_in, children)), *([node] if isinstance(node, ast.Call) else [])]


def _text(frame: FrameType) -> str:
    lines, warning = source.of_frame(frame)
    return "" if warning else "".join(lines)
