"""Reads from a function's source what it may have done so far, and so would do again."""

from __future__ import annotations

import ast
import os
from collections.abc import Collection
from types import FrameType
from typing import Any

from ....core.inspection import frames
from . import rewriting, syntax
from .syntax import Place

_LOOPS = (ast.AsyncFor, ast.For, ast.While)
_UPDATES = ("apply_gradients", "fit", "minimize", "step")
_IN_TRAINING_LOOPS = (*_UPDATES, "backward", "zero_grad")


def training_in(stack: list[tuple[FrameType, int]]) -> str:
    """Names a training loop, or an update of the weights, that one of these frames has begun, if there is any."""
    for frame, line in stack:
        place = syntax.place_of(frame.f_code, line)
        for node in _so_far(place, line) if place else ():
            where = f"{os.path.basename(frames.file_of(frame))}:{getattr(node, 'lineno', line)}"
            if isinstance(node, _LOOPS) and _is_training_loop(node):
                return f"the training loop at {where}"
            if isinstance(node, ast.Call) and frames.is_users(frame) and _trains(node, _UPDATES):
                return f"{ast.unparse(node.func)}() at {where}"
    return ""


def may_have_assigned(place: Place, line: int, names: Collection[str]) -> bool:
    """Whether any of these variables may have been given another value."""
    if any(isinstance(node, ast.Nonlocal) and set(node.names) & set(names) for node in ast.walk(place.scope)):
        return True
    nodes = _so_far(place, line)
    if (
        place.statement is not None
    ):  # A statement that fails has stored nothing yet, but for parts of a tuple or a `:=`.
        own = rewriting.in_scope([place.statement])
        nodes += [part for node in own if isinstance(node, (ast.NamedExpr, ast.Tuple)) for part in ast.walk(node)]
    return any(_name_bound_by(node) in names for node in nodes)


def _so_far(place: Place, line: int) -> list[Any]:
    """The nodes before the statement, and all that are in a loop around it."""
    start = place.statement.lineno if place.statement else line
    loops = [node for node in (*(outer for outer, _ in place.around), place.statement) if isinstance(node, _LOOPS)]
    earlier = [node for node in rewriting.in_scope(place.scope.body) if getattr(node, "lineno", start) < start]
    return [*earlier, *rewriting.in_scope(loops)]


def _name_bound_by(node: ast.AST) -> object:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    return getattr(node, "asname", None) or getattr(node, "name", None)


def _is_training_loop(loop: Any) -> bool:
    counts_epochs = "epoch" in ast.unparse(getattr(loop, "target", None) or loop.test).lower()
    calls = [node for node in rewriting.in_scope(loop.body) if isinstance(node, ast.Call)]
    return counts_epochs or any(_trains(call, _IN_TRAINING_LOOPS) for call in calls)


def _trains(call: ast.Call, names: Collection[str]) -> bool:
    """A module's `train()` only sets its mode."""
    owner, _, name = ast.unparse(call.func).lower().rpartition(".")
    if name == "train":
        return not owner or "trainer" in owner
    return name in names or name.lstrip("_").startswith(("train_step", "train_epoch", "train_one", "training_step"))
