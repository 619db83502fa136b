"""Turns an editor's steps into step plans, and lists the calls for Step Into Target. Runs on the stopped thread."""

from __future__ import annotations

import ast
import dis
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
    step_plan = StepPlan(kind, frame, lines_only=True, shows_exit=True, keeps_results=keeps_results)
    step_plan.my_code = my_code and frames.is_written_by_user(frame)
    # Python 3.12 and later report a comprehension's line for each item.
    if (found := statements.outline_of_text(_text(frame))) is not None:
        spans = (span for span in found.with_comprehensions if frames.line_of(frame) in span)
        step_plan.passed_lines = range(0) if frame.f_code.co_name.endswith("comp>") else next(spans, range(0))
    return step_plan


def calls_ahead(frame: FrameType) -> list[StepTarget]:
    """The calls that the frame's present statement has yet to make, in order."""
    try:
        with job_warnings.ignored():
            tree = ast.parse(_text(frame))
    except (SyntaxError, ValueError, RecursionError):
        return []
    line = frames.line_of(frame)
    calls_by_statement = (_calls_in(node) for node in ast.walk(tree) if isinstance(node, ast.stmt))
    nodes = next(
        (calls for calls in calls_by_statement if any(call.lineno <= line <= (call.end_lineno or 0) for call in calls)),
        [],
    )
    first_line = min((node.lineno for node in nodes), default=0)
    last_line = max((node.end_lineno or 0 for node in nodes), default=0)
    span = range(first_line, last_line + 1)
    instructions = list(outline.instructions(frame.f_code))
    compiled_calls = [
        (instruction, range((before if before.opname == "PRECALL" else instruction).offset, after.offset))
        for (before, _), (instruction, line_number), (after, _) in zip(instructions, instructions[1:], instructions[2:])
        if line_number in span and instruction.opname.startswith("CALL") and "INTRINSIC" not in instruction.opname
    ]
    if sys.version_info >= (3, 11):
        by_end = {(node.end_lineno, node.end_col_offset): node for node in nodes}
        places = [(instruction.positions or dis.Positions(), offsets) for instruction, offsets in compiled_calls]
        pairs = [(by_end.get((place.end_lineno, place.end_col_offset)), offsets) for place, offsets in places]
    else:  # The order has to do.
        pairs = (
            [(node, offsets) for node, (_, offsets) in zip(nodes, compiled_calls)]
            if len(nodes) == len(compiled_calls)
            else []
        )
    ahead = [(node, offsets) for node, offsets in pairs if node is not None and offsets.start > frame.f_lasti]
    # Python makes a `finally` block, or a loop's condition, more than once.
    first = dict(reversed(ahead))
    return [
        StepTarget(one_line(clip(ast.unparse(node.func), 100)), offsets)
        for node, offsets in ahead
        if first[node] is offsets
    ]


def _calls_in(node: ast.AST) -> list[ast.Call]:
    """The node's calls in the order in which they are made, without those of the statements in its body."""
    calls = []
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, (ast.stmt, *_OWN_CODE)):
            calls += _calls_in(child)
    if isinstance(node, ast.Call):
        calls.append(node)
    return calls


def _text(frame: FrameType) -> str:
    lines, warning = source.of_frame(frame)
    return "" if warning else "".join(lines)
