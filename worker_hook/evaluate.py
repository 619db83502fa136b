"""Runs the user's code in a paused frame."""

from __future__ import annotations

import ast
import dis
import inspect
import re
import sys
import textwrap
from types import CodeType, FrameType
from typing import Any

from . import frames, guard, reprs
from .threads import Interrupted

FILE = "<stdin>"
_NESTED = (ast.Lambda, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.GeneratorExp)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp)
_CONVENIENCE = "_raydbg_dollar_"
_STRING_OR_DOLLAR = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\$(?=[A-Za-z_])""")


class Scope(dict[str, Any]):
    """A frame's locals, which fall back on its live globals. As a comprehension's globals, it shows both."""

    def __init__(self, frame: FrameType, dollars: dict[str, Any] | None = None) -> None:
        self.globals = frame.f_globals
        self.is_module = frame.f_locals is self.globals
        super().__init__({} if self.is_module else frame.f_locals)
        self._dollars = {} if dollars is None else dollars

    def __missing__(self, name: str) -> Any:
        if name in self.globals:
            return self.globals[name]
        if name.startswith(_CONVENIENCE):
            return self._dollars[name.removeprefix(_CONVENIENCE)]
        if name in ("__return__", "__exception__"):
            return self._dollars[name]
        if name == "ray":  # A pickled function carries only the globals that it uses.
            return sys.modules[name]
        raise KeyError(name)


def run(frame: FrameType, source: str, dollars: dict[str, Any] | None = None, *, expression: bool = False) -> Any:
    """Run source in the frame, and give the value of its last statement if that is an expression."""
    scope = Scope(frame, dollars)
    before = dict(scope)
    tree = _parse(source, expression)
    try:
        return _execute(tree, scope)
    finally:
        scope.pop("__builtins__", None)
        changed = {name: value for name, value in scope.items() if before.get(name, scope) is not value}
        declared = {name for node in tree.body if isinstance(node, ast.Global) for name in node.names}
        for name in list(changed):
            if name.startswith(_CONVENIENCE) and dollars is not None:
                dollars[name.removeprefix(_CONVENIENCE)] = changed.pop(name)
            elif name in declared:
                frame.f_globals[name] = changed.pop(name)
        deleted = [name for name in before if name not in scope and name != "__builtins__"]
        if changed or deleted:
            frames.assign(frame, changed, deleted)


def run_in(scope: Scope, source: str) -> Any:
    """For `interact`: assignments stay in the scope."""
    scope.is_module = False
    return _execute(_parse(source, False), scope)


def show(frame: FrameType, source: str, limit: int) -> str:
    text, whole = reprs.bounded(run(frame, source), limit)
    return text if whole else f"{text}... (cut at {limit} characters)"


def must_propagate(error: BaseException) -> bool:
    """Whether this is meant for the job, not caused by the user's code: a signal's doing, or ray.cancel's."""
    if isinstance(error, Interrupted):
        return False
    if isinstance(error, KeyboardInterrupt):
        traceback = error.__traceback__
        while traceback is not None and traceback.tb_next is not None:
            traceback = traceback.tb_next
        if traceback is None or dis.opname[traceback.tb_frame.f_code.co_code[traceback.tb_lasti]] != "RAISE_VARARGS":
            return True
    return guard.is_the_jobs(error)


def _parse(source: str, expression: bool) -> ast.Module:
    source = textwrap.dedent(source).strip()
    if "$" in source:
        source = _STRING_OR_DOLLAR.sub(lambda found: found[1] or _CONVENIENCE, source)
    if expression:
        return ast.Module([ast.Expr(ast.parse(source, FILE, "eval").body)], [])
    return ast.parse(source, FILE)


def _execute(tree: ast.Module, scope: Scope) -> Any:
    kinds = set(map(type, ast.walk(tree)))
    nested = not kinds.isdisjoint(_NESTED + _COMPREHENSIONS)
    outer = scope if nested and ast.Global not in kinds else scope.globals
    if nested and scope.is_module:
        outer = scope = scope.globals  # type: ignore[assignment]
    statements = list(tree.body)
    last = statements.pop().value if statements and isinstance(statements[-1], ast.Expr) else None  # type: ignore[attr-defined]
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    if statements:
        _finish(compile(ast.Module(statements, []), FILE, "exec", flags, dont_inherit=True), outer, scope)
    if last is None:
        return None
    return _finish(compile(ast.Expression(last), FILE, "eval", flags, dont_inherit=True), outer, scope)


def _finish(code: CodeType, outer: dict[str, Any], scope: Scope) -> Any:
    result = eval(code, outer, scope)
    if not code.co_flags & inspect.CO_COROUTINE:
        return result
    from . import awaiting

    return awaiting.run(result)
