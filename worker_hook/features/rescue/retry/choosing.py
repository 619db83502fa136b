"""Chooses what runs again for an error, and says so. That is as little as will run the reloaded code."""

from __future__ import annotations

import ast
import difflib
import os
from functools import partial
from types import CodeType, FrameType, FunctionType
from typing import Any, Callable, NamedTuple

from .....common.errors import RaydbgError
from .....common.text import clip
from ....core.inspection import frames, reloaded, source
from ....cpython import variables
from ....runtime import live_frames, rewritten
from .. import functions
from . import repeating, rewriting, syntax

_Running = tuple[FrameType, int]  # A frame, and the line that it is at.
_STATEMENT_CHARS = 200


class Choice(NamedTuple):
    """The error unwinds as far as `frame`. There the statement runs again, unless one of the last two is given."""

    frame: FrameType
    text: str
    call: Callable[[], Any] | None = None  # The frame's function again, with the same arguments.
    replacement: Any = None  # The reloaded statement, to run in place of the one that has failed.


def choose(failed: list[_Running], *, is_in_statement: bool, start_over: bool) -> Choice:
    """`failed` has the frame that has paused, and those that the error has left already."""
    frame, line = failed[0]
    stack = [failed[0], *((caller, frames.line_of(caller)) for caller in live_frames.outward(frame.f_back))]

    def risk_of(left: list[_Running]) -> str:
        risk = "" if start_over else repeating.training_in([*left, *failed[1:]])
        return risk and f"would repeat {risk}; to do that, add --start-over"

    outdated = _outdated_depths(stack)
    why_not = "no statement or call of yours can be run again from here"
    for depth in [*reversed(outdated), *([] if is_in_statement else [0])]:
        if (found := _call_again(stack, depth)) is not None:
            if not (risk := risk_of(found[1])):
                return found[0]
            why_not = f"calling {_name(stack[depth][0])} again {risk}"
    kept = ""
    for depth in outdated[:1]:
        old_frame, old_line = stack[depth]
        kept = f". The rest of {_name(old_frame)} keeps its old code"
        kept += "" if old_frame.f_code.co_name == "<module>" else f", since {why_not}"
        if (new := _new_form_of_statement(old_frame.f_code, old_line)) is not None and not risk_of(stack[:depth]):
            text = f"Running {_quoted(new)} in place of {_show(old_frame, old_line)}, now and whenever that fails again"
            return Choice(old_frame, text + kept, replacement=new)
    if not is_in_statement:
        raise RaydbgError(why_not)
    if risk := risk_of([]):
        raise RaydbgError(f"running {_show(frame, line)} again {risk}")
    return Choice(frame, f"Running {_show(frame, line)} again{kept}")


def _outdated_depths(stack: list[_Running]) -> list[int]:
    """The innermost frame whose code has been reloaded, and its callers up to the nearest that is unchanged."""
    depths: list[int] = []
    for depth, (frame, line) in enumerate(stack):
        if _is_outdated(frame.f_code, line):
            depths.append(depth)
        elif depths and frames.is_users(frame):
            break
    return depths


def _is_outdated(code: CodeType, line: int) -> bool:
    if code.co_name == "<module>":
        is_reloaded = reloaded.latest(code.co_filename) != code.co_filename
        return is_reloaded and _new_form_of_statement(code, line) is not None
    return id(code) in reloaded.successors and reloaded.successors[id(code)].is_changed


def _call_again(stack: list[_Running], depth: int) -> tuple[Choice, list[_Running]] | None:
    """A way to call the function at this depth again, and the frames that are left for it."""
    frame, line = stack[depth]
    if frame.f_code.co_name == "<module>" or not _may_be_called_again(frame.f_code):
        return None
    if (call := _same_call(frame, line)) is not None:
        lines = f"{os.path.basename(frames.file_of(frame))}:{frame.f_code.co_firstlineno}-{line}"
        text = f"Calling {_name(frame)} again, with the same arguments. What it has done so far ({lines}) is done again"
        return Choice(frame, text, call), stack[: depth + 1]
    for above, (caller, callers_line) in enumerate(stack[depth + 1 :], depth + 1):
        if rewritten.is_rewritten(caller.f_code):
            place = syntax.place_of(caller.f_code, callers_line)
            if place and place.statement and rewriting.can_be_retried(place.statement):
                text = f"Leaving {_name(frame)}, and running all of {_show(caller, callers_line)} again"
                return Choice(caller, text), stack[:above]
    return None


def _may_be_called_again(code: CodeType) -> bool:
    """A generator that has been left would only seem to be exhausted."""
    return rewriting.OFFER_FUNCTION in code.co_consts


def _same_call(frame: FrameType, line: int) -> Callable[[], Any] | None:
    """The call that began this frame. None if its arguments may have been replaced since, or no longer fit."""
    old, place = frame.f_code, syntax.place_of(frame.f_code, line)
    successor = reloaded.successors.get(id(old))
    new = old if successor is None else successor.new
    names, values = frames.arguments_of(old), variables.read(frame)
    if place is None or repeating.may_have_assigned(place, line, names) or frames.arguments_of(new) != names:
        return None
    function = next((function for function in functions.of_the_job() if _is_same(function, new, frame, values)), None)
    if function is None or not all(name in values for name in names):
        return None
    parameters = place.scope.args
    positional = [values[name] for name in names[: old.co_argcount]]
    by_keyword = {name: values[name] for name in names[old.co_argcount : old.co_argcount + old.co_kwonlyargcount]}
    starred = iter(names[old.co_argcount + old.co_kwonlyargcount :])
    positional += values[next(starred)] if parameters.vararg else ()
    by_keyword.update(values[next(starred)] if parameters.kwarg else {})
    return partial(function, *positional, **by_keyword)


def _is_same(function: FunctionType, code: CodeType, frame: FrameType, values: dict[str, Any]) -> bool:
    if function.__code__ is not code or function.__globals__ is not frame.f_globals:
        return False
    try:
        return all(
            cell.cell_contents is values[name] for name, cell in zip(code.co_freevars, function.__closure__ or ())
        )
    except (KeyError, ValueError):  # A variable of the enclosing function is not bound.
        return False


def _new_form_of_statement(code: CodeType, line: int) -> ast.stmt | None:
    """What a reload has made of the statement on this line. None unless it has changed, and can be run on its own."""
    place = syntax.place_of(code, line)
    if code.co_name == "<module>":
        new_scope = syntax.scopes_in("".join(source.of_file(reloaded.latest(code.co_filename)))).get(("<module>", 0))
    else:
        new_scope = syntax.scope_of(reloaded.successors[id(code)].new)
    if place is None or new_scope is None or not rewritten.is_rewritten(code):
        return None
    olds, news = _simple_statements(place.scope), _simple_statements(new_scope)
    matcher = difflib.SequenceMatcher(None, list(map(ast.dump, olds)), list(map(ast.dump, news)), False)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag == "replace" and old_end - old_start == new_end - new_start:
            for old, new in zip(olds[old_start:old_end], news[new_start:new_end]):
                is_alike = isinstance(old, ast.Return) == isinstance(new, ast.Return)
                if old is place.statement and is_alike and not any(isinstance(n, ast.Await) for n in ast.walk(new)):
                    return new
    return None


def _simple_statements(scope: Any) -> list[ast.stmt]:
    statements = [node for node in rewriting.in_scope(scope.body) if isinstance(node, ast.stmt)]
    return sorted(filter(rewriting.can_be_retried, statements), key=lambda node: (node.lineno, node.col_offset))


def _name(frame: FrameType) -> str:
    return "the top level" if frame.f_code.co_name == "<module>" else f"{frame.f_code.co_name}()"


def _show(frame: FrameType, line: int) -> str:
    place = syntax.place_of(frame.f_code, line)
    where = f"{os.path.basename(frames.file_of(frame))}:{line}"
    return f"{_quoted(place.statement)} ({where})" if place and place.statement else where


def _quoted(statement: ast.stmt) -> str:
    return f"`{clip(ast.unparse(statement), _STATEMENT_CHARS)}`"
