"""Reads from a function's source what it may have done so far, and so would do again."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Collection
from types import FrameType, FunctionType
from typing import Any, NamedTuple

from .....common import outline
from .....protocol import ls_entry
from ....core.inspection import frames
from ....cpython import variables
from ....integrations.torch import collectives_adapter, training_adapter
from . import lookup, rewriting, syntax
from .syntax import Place

_UPDATES = ("apply_gradients", "fit", "minimize", "step")
_IN_TRAINING_LOOPS = (*_UPDATES, "backward", "zero_grad")
_ONLY_IN_TRAINING = {"apply_gradients", "backward", "zero_grad"}
_DEEPEST_HELPER = 3
_COLLECTIVES = ("all_gather", "all_reduce", "all_to_all", "backward", "barrier", "broadcast", "full_tensor")
_COLLECTIVES += ("gather_for_metrics", "gather_object", "monitored_barrier", "reduce_scatter")  # type: ignore[assignment]
_WITHOUT_EFFECT = {"abs", "cpu", "detach", "float", "format", "int", "item", "len", "max", "mean", "min", "numpy"}
_WITHOUT_EFFECT |= {"round", "str", "sum", "tolist"}


class Running(NamedTuple):
    frame: FrameType
    line: int
    offset: int  # Of the instruction that has failed, or that is calling.


def training_in(stack: list[Running]) -> str:
    """Names a training loop, or an update of the weights, that one of these frames has begun, if there is any."""
    for frame, line, _ in stack:
        place = syntax.place_of(frame.f_code, line)
        for node in _so_far(place, line) if place else ():
            if isinstance(node, rewriting.LOOPS) and _is_training_loop(node, frame):
                return f"the training loop at {where(frame, node.lineno)}"
            if isinstance(node, ast.Call) and frames.is_users(frame) and _trains(node, _UPDATES, frame):
                return f"{ast.unparse(node.func)}() at {where(frame, node.lineno)}"
    return ""


def collective_in(stack: list[Running], in_statement: Running | None) -> str:
    """Names a collective that one of these frames has made, or else that statement, if there is any."""
    for running in [*stack, *filter(None, [in_statement])]:
        frame, line, _ = running
        if frame.f_code.co_name == "_call_impl":  # That runs a module's hooks, and then its `forward`.
            if collectives_adapter.communicates(module := variables.first_argument(frame)):
                return f"the collectives of {type(module).__name__}"
        elif frames.is_users(frame) and (place := syntax.place_of(frame.f_code, line)) is not None:
            earlier = [] if running is in_statement else _so_far(place, line)
            for call in [*earlier, *calls_made(running)]:
                if isinstance(call, ast.Call) and _communicates(call, frame):
                    return f"{ast.unparse(call.func)}() at {where(frame, call.lineno)}"
    return ""


def calls_made(running: Running) -> list[ast.Call]:
    """The calls in the frame's statement that have returned."""
    place = syntax.place_of(running.frame.f_code, running.line)
    if place is None or place.statement is None:
        return []
    lines = range(place.statement.lineno, place.statement.end_lineno + 1)
    steps = [pair for pair in outline.instructions(running.frame.f_code) if pair[0].offset <= running.offset][:-1]
    in_statement = itertools.takewhile(lambda pair: pair[1] is None or pair[1] in lines, reversed(steps))
    returned = sum(step.opname.startswith("CALL") and "INTRINSIC" not in step.opname for step, _ in in_statement)
    calls = [node for node in rewriting.in_scope([place.statement]) if isinstance(node, ast.Call)]
    return sorted(calls, key=lambda call: (call.end_lineno, call.end_col_offset))[:returned]


def effect_in(running: Running) -> str:
    """Names a call that the frame's statement has made, and that may have changed something, if there is any."""
    names = (ast.unparse(call.func) for call in calls_made(running))
    return next((f"{name}()" for name in names if name.rpartition(".")[2] not in _WITHOUT_EFFECT), "")


def _communicates(call: ast.Call, frame: FrameType) -> bool:
    is_collective = ast.unparse(call.func).rpartition(".")[2].startswith(_COLLECTIVES)
    return is_collective or collectives_adapter.communicates(lookup.value_of(call.func, frame))


def where(frame: FrameType, line: int) -> str:
    return ls_entry.place(frames.file_of(frame), line)


def may_have_assigned(place: Place, line: int, names: Collection[str]) -> bool:
    """Whether any of these variables may have been given another value."""
    if any(isinstance(node, ast.Nonlocal) and set(node.names) & set(names) for node in ast.walk(place.scope)):
        return True
    nodes = _so_far(place, line)
    # A statement that fails has stored nothing yet, but for parts of a tuple or a `:=`.
    if place.statement is not None:
        own = rewriting.in_scope([place.statement])
        nodes += [part for node in own if isinstance(node, (ast.NamedExpr, ast.Tuple)) for part in ast.walk(node)]
    return any(_name_bound_by(node) in names for node in nodes)


def _so_far(place: Place, line: int) -> list[Any]:
    """The nodes before the statement, and all that are in a loop around it."""
    start = place.statement.lineno if place.statement else line
    loops = [
        node for node in (*(outer for outer, _ in place.around), place.statement) if isinstance(node, rewriting.LOOPS)
    ]
    earlier = [node for node in rewriting.in_scope(place.scope.body) if getattr(node, "lineno", start) < start]
    return [*earlier, *rewriting.in_scope(loops)]


def _name_bound_by(node: ast.AST) -> object:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    return getattr(node, "asname", None) or getattr(node, "name", None)


def _is_training_loop(loop: Any, frame: FrameType) -> bool:
    counts_epochs = "epoch" in ast.unparse(getattr(loop, "target", None) or loop.test).lower()
    calls = [node for node in rewriting.in_scope(loop.body) if isinstance(node, ast.Call)]
    arguments = [lookup.value_of(argument, frame) for call in calls for argument in call.args]
    uses_optimizer = any(map(training_adapter.is_optimizer, arguments))
    return counts_epochs or uses_optimizer or any(_trains(call, _IN_TRAINING_LOOPS, frame) for call in calls)


def _trains(call: ast.Call, names: Collection[str], frame: FrameType) -> bool:
    """A module's `train()` only sets its mode."""
    owner, _, name = ast.unparse(call.func).lower().rpartition(".")
    if name == "train":
        return not owner or "trainer" in owner
    if name in names or name.lstrip("_").startswith(("train_step", "train_epoch", "train_one", "training_step")):
        return True
    return _is_training_function(lookup.value_of(call.func, frame), _DEEPEST_HELPER)


def _is_training_function(function: object, depth: int) -> bool:
    if type(function) is not FunctionType or not frames.is_users_file(function.__code__.co_filename) or not depth:
        return False
    names = function.__code__.co_names
    called = [vars(function).get("__wrapped__"), *map(function.__globals__.get, names)]
    return not _ONLY_IN_TRAINING.isdisjoint(names) or any(_is_training_function(other, depth - 1) for other in called)
