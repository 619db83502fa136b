"""Works out which thread holds the lock that another one waits for.

A plain lock does not know who holds it. The source does: a thread holds the locks of the `with` blocks that it is in.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from types import FrameType

from ...core.inspection import frames
from ...runtime import live_frames
from . import static


class Locks:
    def __init__(self, trees: static.Trees) -> None:
        self._nodes = trees.nodes_of

    def holders(self, lock: object, stacks: dict[int, list[FrameType]]) -> list[int]:
        """The idents of the threads that hold the lock. An RLock does know, even if its owner has gone."""
        if owner := re.search(r"owner=([1-9]\d*)", repr(lock)):
            return [int(owner[1])]
        return [ident for ident, stack in stacks.items() if self._holds(stack, lock)]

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

    def _holds(self, stack: list[FrameType], lock: object) -> bool:
        outer = filter(frames.is_users, stack)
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


def _called_on(node: ast.AST, method: str) -> ast.expr | None:
    is_call = isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == method
    return node.func.value if is_call else None  # type: ignore[attr-defined]


def _lock_of(node: ast.expr, frame: FrameType) -> object:
    value = static.value_of(node, frame)
    return static.attribute(value, "_lock") if static.is_a(value, "threading", "Condition") else value


def _is_locked(value: object) -> bool:
    kind = type(value)
    is_lock = type(kind) is type and (kind.__module__, kind.__name__) in (("_thread", "lock"), ("_thread", "RLock"))
    return is_lock and repr(value).startswith("<locked")
