"""Works out which thread another one waits for, without running any of the job's code.

A plain lock does not know who holds it. The source does: a thread holds the locks of the `with` blocks that it is in.
"""

from __future__ import annotations

import ast
import contextlib
import inspect
import re
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ...cpython import code_objects, variables
from ...runtime import job, job_warnings, live_frames, threads
from . import frames, source

_UNKNOWN = object()


def waits_of(stuck: list[int]) -> dict[int, tuple[int, str]]:
    """For each stuck thread that waits for another: the other thread, and the lock's name (empty for a join)."""
    innermost = {thread.ident: frame for thread, frame in threads.of_the_job()}
    reader = _Reader()
    found = {}
    for ident in filter(innermost.__contains__, stuck):
        if (joined := _joined_thread(innermost[ident])) is not None:
            found[ident] = joined, ""
        elif (wanted := reader.wanted(innermost[ident])) is not None:
            name, lock = wanted
            owner = re.search(r"owner=([1-9]\d*)", repr(lock))  # An RLock does know.
            if owner:
                holders = [int(owner[1])]
            else:
                holders = [other for other in innermost if reader.holds(innermost[other], lock)]
            if len(holders) == 1:
                found[ident] = holders[0], name
    return found


def _joined_thread(frame: FrameType) -> int | None:
    if frame.f_globals.get("__name__") != "threading" or frame.f_code.co_name not in ("join", "_wait_for_tstate_lock"):
        return None
    ident = inspect.getattr_static(variables.read(frame).get("self"), "_ident", None)
    return ident if type(ident) is int else None


class _Reader:
    def __init__(self) -> None:
        self._trees: dict[str, list[ast.AST]] = {}

    def wanted(self, frame: FrameType) -> tuple[str, object] | None:
        """The lock that the frame's line takes. Of several in one `with`, the last that is locked."""
        if frame.f_globals.get("__name__") == "threading" and frame.f_code.co_name == "__enter__":  # Of a Condition.
            frame = list(live_frames.outward(frame))[:2][-1]
        line = frames.line_of(frame)
        named = []
        for node in self._nodes(frame):
            if isinstance(node, ast.With) and node.lineno <= line <= (node.items[-1].context_expr.end_lineno or 0):
                named += [item.context_expr for item in node.items]
            elif (target := _called_on(node, "acquire")) is not None and target.lineno == line:
                named.append(target)
        locked = [
            (ast.unparse(expression), lock) for expression in named if _is_locked(lock := _lock_of(expression, frame))
        ]
        return locked[-1] if locked else None

    def holds(self, innermost: FrameType, lock: object) -> bool:
        outer = filter(frames.is_users, live_frames.outward(innermost))
        return any(_lock_of(held, frame) is lock for frame in outer for held in self._held(frame))

    def _held(self, frame: FrameType) -> Iterator[ast.expr]:
        line = frames.line_of(frame)
        taken = {}
        for node in self._nodes(frame):
            if isinstance(node, ast.With) and node.lineno <= line <= (node.end_lineno or 0):
                is_entering = line <= (node.items[-1].context_expr.end_lineno or 0)
                yield from (item.context_expr for item in node.items[: -1 if is_entering else None])
            elif (target := _called_on(node, "acquire")) is not None and target.lineno < line:
                taken[ast.unparse(target)] = target
            elif (target := _called_on(node, "release")) is not None and target.lineno < line:
                taken.pop(ast.unparse(target), None)
        yield from taken.values()

    def _nodes(self, frame: FrameType) -> list[ast.AST]:
        """The `with` blocks and calls that begin on lines of the frame's own code, in order."""
        file, lines = frames.file_of(frame), code_objects.lines_of(frame.f_code)
        if file not in self._trees:
            text = source.of_frame(frame)
            self._trees[file] = []
            with contextlib.suppress(SyntaxError, ValueError, RecursionError), job_warnings.ignored():
                nodes = ast.walk(ast.parse("" if text.warning else "".join(text.lines)))
                kept = [node for node in nodes if isinstance(node, (ast.With, ast.Call))]
                self._trees[file] = [*sorted(kept, key=lambda node: node.lineno)]
        return [node for node in self._trees[file] if getattr(node, "lineno", 0) in lines]


def _called_on(node: ast.AST, method: str) -> ast.expr | None:
    is_call = isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == method
    return node.func.value if is_call else None  # type: ignore[attr-defined]


def _lock_of(node: ast.expr, frame: FrameType) -> object:
    value = _value_of(node, frame)
    return inspect.getattr_static(value, "_lock", value) if type(value) is job.peek("threading", "Condition") else value


def _value_of(node: ast.expr, frame: FrameType) -> Any:
    """The value of a name, of its attributes, or of an item of a plain list or dict."""
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        own = variables.read(frame)
        return (own if type(own) is dict and node.id in own else frame.f_globals).get(node.id, _UNKNOWN)
    if isinstance(node, ast.Attribute):
        return inspect.getattr_static(_value_of(node.value, frame), node.attr, _UNKNOWN)
    if isinstance(node, ast.Subscript):
        container, key = _value_of(node.value, frame), _value_of(node.slice, frame)
        if type(container) in (list, tuple, dict) and type(key) in (int, str):
            with contextlib.suppress(LookupError, TypeError):
                return container[key]
    return _UNKNOWN


def _is_locked(value: object) -> bool:
    kind = type(value)
    is_lock = type(kind) is type and (kind.__module__, kind.__name__) in (("_thread", "lock"), ("_thread", "RLock"))
    return is_lock and repr(value).startswith("<locked")
