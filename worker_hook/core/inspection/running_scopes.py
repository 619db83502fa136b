"""Chooses the frame in whose scope an expression runs, in a process that is not paused."""

from __future__ import annotations

import ast
import re
import sys
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any, cast

from ....common.errors import RaydbgError
from ....protocol.operations import GLOBALS, Expression
from ...cpython import variables
from ...runtime import live_frames, threads
from . import coroutines, evaluate, frames, looking, namespaces

_SECONDS_FOR_A_CALL = 1.0  # How long to wait for the job to enter a function that was named.
_READS_ALL_NAMES = re.compile(r"(?<![\w.])(dir|eval|exec|locals|vars)\b")

Names = set[tuple[str, str]]  # Each with an attribute that is read of it, or with "".


def starting_frames() -> list[FrameType]:
    """The user's innermost frame of each thread. The likeliest to be meant comes first."""
    innermost = [frame for _, frame in threads.of_the_job()]
    in_users_code = [frames.innermost_users(frame) for frame in innermost]
    in_users_code = list(filter(frames.is_users, in_users_code))
    actor = namespaces.actor()
    actors_globals = namespaces.of_actor(actor)
    if actors_globals is not None:  # The actor's methods come before the threads that it has started.
        in_users_code = [frame for frame in in_users_code if any(map(_is_rays, live_frames.outward(frame)))]
    return in_users_code or (innermost if actor is None else [_empty_frame(actors_globals or {})])


def scope_for(expression: Expression) -> evaluate.Scope:
    """The scope of the nearest frame that has the expression's names, among those that are meant.

    It keeps only those names. Holding the job's other values could make its `ndarray.resize` fail.
    """
    try:
        wanted = _names_in(ast.parse(expression.source.strip(), mode="eval"))
    except SyntaxError:  # Evaluating it will say so.
        wanted = set()
    deadline = time.monotonic() + _SECONDS_FOR_A_CALL
    while (scope := _nearest_scope(expression, wanted)) is None:
        if time.monotonic() > deadline:
            thread = f"thread named {expression.thread!r}" if expression.thread else "thread"
            place = expression.frame or "your code"
            raise RaydbgError(f"no {thread} is in {place}; see where each is with: raydbg stacks")
        time.sleep(0.005)
    return scope


def _nearest_scope(expression: Expression, wanted: Names) -> evaluate.Scope | None:
    """An imported module needs no frame to name it. With no frame that has the names, the first will say so."""
    for modules in ({}, sys.modules):
        for frame in _frames_meant(expression):
            scope = _narrowed(scope_in(frame), expression.source)
            lacking = {name for name, attribute in wanted if not _has(scope, frame, name, attribute)}
            if all(name in modules and not _has(scope, frame, name, "") for name in lacking):
                scope.update({name: modules[name] for name in lacking})
                return scope
    return next((_narrowed(scope_in(frame), expression.source) for frame in _frames_meant(expression)), None)


def _narrowed(scope: evaluate.Scope, source: str) -> evaluate.Scope:
    if not _READS_ALL_NAMES.search(source):
        for name in [name for name in scope if name not in source]:
            del scope[name]
    return scope


def _frames_meant(expression: Expression) -> Iterator[FrameType]:
    if not (expression.frame or expression.thread):
        yield from _frames_by_nearness()
        return
    chosen = [frame for thread, frame in threads.of_the_job() if expression.thread in ("", thread.name)]
    stacks = [list(live_frames.outward(frame)) for frame in chosen]
    users_frames = [frame for stack in stacks for frame in stack if frames.is_users(frame)]
    if expression.frame == GLOBALS:
        found = [namespaces.of_modules().get("__main__", {}), *namespaces.sent_by_ray()]
        yield from map(_empty_frame, [*found, *(frame.f_globals for frame in users_frames)])
    elif expression.frame:
        outermost_first = [frame for stack in stacks for frame in reversed(stack)]
        if not expression.thread:
            outermost_first += [frame for group in coroutines.awaiting_in_users_code() for frame, _ in group.stack]
        yield from (frame for frame in outermost_first if frames.name_of(frame) == expression.frame)
    else:
        yield from users_frames


def _names_in(tree: ast.AST) -> Names:
    """Each name that the expression takes from its scope, with an attribute that it reads of that, or with ""."""
    nodes = list(ast.walk(tree))
    own = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    own.update(node.arg for node in nodes if isinstance(node, ast.arg))
    found = {(node.id, "") for node in nodes if isinstance(node, ast.Name)}
    for node in nodes:
        # Every method has a `self`, so only the attribute tells whose is meant.
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "self":
            found.add(("self", node.attr))
    return {(name, attribute) for name, attribute in found if name not in own}


def _has(scope: evaluate.Scope, frame: FrameType, name: str, attribute: str) -> bool:
    """A variable that is not bound yet counts: another frame's would be passed off as it."""
    if attribute and name in scope:
        return looking.is_defined(scope[name], attribute) or hasattr(scope[name], attribute)
    is_global = name in scope.globals or name in scope.builtins or scope.supplies(name)
    return name in scope or is_global or name in variables.names_of(frame.f_code)


def _frames_by_nearness() -> Iterator[FrameType]:
    """The user's frames of each thread from the innermost out, then those of coroutines, and then bare globals."""
    starting = starting_frames()
    innermost = [frame for _, frame in threads.of_the_job()]
    yield starting[0]
    for frame in (*starting, *innermost):
        yield from filter(frames.is_users, live_frames.outward(frame))
    for group in coroutines.awaiting_in_users_code():
        yield from (frame for frame, _ in reversed(group.stack) if frames.is_users(frame))
    main = namespaces.of_modules().get("__main__", {})
    yield from map(_empty_frame, [*namespaces.sent_by_ray(), *filter(namespaces.is_users, [main])])


def scope_in(frame: FrameType) -> evaluate.Scope:
    scope = evaluate.Scope(frame)
    if (actor := namespaces.actor()) is not None:
        scope.setdefault("self", actor)
    scope.is_module = False  # Whatever the expression assigns stays out of the job's globals.
    return scope


def _empty_frame(module_globals: dict[str, Any]) -> FrameType:
    names = {"__builtins__": vars(sys.modules["builtins"]), **module_globals}
    return cast("FrameType", eval("lambda this_frame: this_frame()", names)(sys._getframe))


def _is_rays(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("ray.")
