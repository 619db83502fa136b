"""Chooses what runs again for an error, and says so. That is as little as will run the reloaded code."""

from __future__ import annotations

import ast
import difflib
from functools import partial
from types import CodeType, FrameType, FunctionType
from typing import Any, Callable, NamedTuple

from .....common.errors import RaydbgError
from .....common.text import clip
from .....protocol.operations import RetryOptions
from ....core.inspection import frames, reloaded, source
from ....cpython import variables
from ....runtime import live_frames, rewritten
from .. import functions
from . import repeating, rewriting, syntax
from .repeating import Running

_STATEMENT_CHARS = 200


class Choice(NamedTuple):
    """The error unwinds as far as `frame`. There the statement runs again, unless one of the last two is given."""

    frame: FrameType
    text: str
    call: Callable[[], Any] | None = None  # The frame's function again, with the same arguments.
    replacement: Any = None  # The reloaded statement, to run in place of the one that has failed.
    is_lasting: bool = False  # That is done again whenever the old statement fails.


def choose(failed: list[Running], options: RetryOptions, *, is_in_statement: bool) -> Choice:
    """`failed` has the frame that has paused, and those that the error has left already."""
    frame, line, _ = failed[0]
    callers = live_frames.outward(frame.f_back)
    stack = [failed[0], *(Running(caller, frames.line_of(caller), caller.f_lasti) for caller in callers)]

    def risk_of(left: list[Running], restarted: Running | None = None) -> str:
        """`left` run again from their start, and `restarted` from that of its statement."""
        risk = repeating.training_in([*left, *failed[1:]])
        if options.is_alone and not risk:
            risk = repeating.collective_in([*left, *failed[1:]], restarted)
            risk = risk and f"{risk} in only some ranks"
        return f"would repeat {risk}; to do that, add --start-over" if risk and not options.start_over else ""

    outdated = _outdated_depths(stack)
    why_not = "no statement or call of yours can be run again from here"
    for depth in [*reversed(outdated), *([] if is_in_statement else [0])]:
        if (found := _call_again(stack, depth)) is not None:
            choice, left = found
            if not (risk := risk_of(left, None if choice.call else stack[len(left)])):
                return choice
            why_not = f"calling {_name(stack[depth].frame)} again {risk}"
    kept = ""
    for depth in outdated[:1]:
        old = stack[depth]
        kept = f". The rest of {_name(old.frame)} keeps its old code"
        kept += "" if old.frame.f_code.co_name == "<module>" else f", since {why_not}"
        if (new := _new_form_of_statement(old.frame.f_code, old.line)) is None:
            kept += ". A new statement can stand in for an old one only if it is one, and sets the same variables"
        elif not risk_of(stack[:depth], old):
            effect = "another function" if depth or len(failed) > 1 else repeating.effect_in(old)
            when = (
                f"only now, since the old one calls {effect} first" if effect else "now and whenever that fails again"
            )
            text = f"Running {_quoted(new)} in place of {_show(old.frame, old.line)}, {when}"
            return Choice(old.frame, text + kept, replacement=new, is_lasting=not effect)
    if not is_in_statement:
        raise RaydbgError(why_not)
    if risk := risk_of([], failed[0]):
        raise RaydbgError(f"running {_show(frame, line)} again {risk}")
    return Choice(frame, f"Running {_show(frame, line)} again{kept}")


def _outdated_depths(stack: list[Running]) -> list[int]:
    """The innermost frame whose code has been reloaded, and its callers up to the nearest that is unchanged."""
    depths: list[int] = []
    for depth, (frame, line, _) in enumerate(stack):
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


def _call_again(stack: list[Running], depth: int) -> tuple[Choice, list[Running]] | None:
    """A way to call the function at this depth again, and the frames that are left for it."""
    frame, line, _ = stack[depth]
    if frame.f_code.co_name == "<module>" or not _may_be_called_again(frame.f_code):
        return None
    if (call := _same_call(frame, line)) is not None:
        lines = f"{repeating.where(frame, frame.f_code.co_firstlineno)}-{line}"
        text = f"Calling {_name(frame)} again, with the same arguments. What it has done so far ({lines}) is done again"
        return Choice(frame, text, call), stack[: depth + 1]
    for above, (caller, callers_line, _) in enumerate(stack[depth + 1 :], depth + 1):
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
                is_alike = isinstance(old, ast.Return) == isinstance(new, ast.Return) and _set_by(old) == _set_by(new)
                if old is place.statement and is_alike and not any(isinstance(n, ast.Await) for n in ast.walk(new)):
                    return new
    return None


def _set_by(statement: ast.stmt) -> set[str]:
    targets = [*getattr(statement, "targets", ()), *filter(None, [getattr(statement, "target", None)])]
    names = [node for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)]
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _simple_statements(scope: Any) -> list[ast.stmt]:
    statements = [node for node in rewriting.in_scope(scope.body) if isinstance(node, ast.stmt)]
    return sorted(filter(rewriting.can_be_retried, statements), key=lambda node: (node.lineno, node.col_offset))


def _name(frame: FrameType) -> str:
    return "the top level" if frame.f_code.co_name == "<module>" else f"{frame.f_code.co_name}()"


def _show(frame: FrameType, line: int) -> str:
    place = syntax.place_of(frame.f_code, line)
    where = repeating.where(frame, line)
    return f"{_quoted(place.statement)} ({where})" if place and place.statement else where


def _quoted(statement: ast.stmt) -> str:
    return f"`{clip(ast.unparse(statement), _STATEMENT_CHARS)}`"
