"""The defaults that a function needs along with its new code."""

from __future__ import annotations

import ast
import inspect
from types import CodeType, FunctionType
from typing import Any, NamedTuple, Union

from ....core.inspection import frames

Definition = Union[ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda]
_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_PLAIN = (bool, bytes, complex, float, int, str, type(None))


class NeedsTopLevel(Exception):
    """The thing could be made only by running code outside a function's body. The text says what that code is."""


class Defaults(NamedTuple):
    positional: tuple[Any, ...] | None
    by_keyword: dict[str, Any] | None
    kept: tuple[str, ...] = ()  # The parameters whose defaults stay as they are, though the file may have others.

    @classmethod
    def of(cls, function: FunctionType) -> Defaults:
        return cls(function.__defaults__, function.__kwdefaults__)


def literal(node: ast.expr, what: str) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise NeedsTopLevel(f"{what} is no plain value") from None


def differs(node: ast.expr, value: object) -> bool:
    """Whether the node is surely another number, string or the like than this value."""
    try:
        written = literal(node, "")
    except NeedsTopLevel:
        return False
    return type(written) in _PLAIN and not is_same_plain_value(written, value)


def is_same_plain_value(one: object, other: object) -> bool:
    return type(one) in _PLAIN and type(one) is type(other) and repr(one) == repr(other)


def have_same_parameters(old: CodeType, new: CodeType) -> bool:
    return (frames.arguments_of(old), old.co_argcount) == (frames.arguments_of(new), new.co_argcount)


def for_new_function(definition: Definition) -> Defaults:
    return _defaults(definition, {}, is_unsure=False)


def for_new_code(function: FunctionType, code: CodeType, definition: Definition | None) -> Defaults:
    """Each parameter keeps its default. One that had none gets that of the file. Raises NeedsTopLevel."""
    is_same = have_same_parameters(function.__code__, code)
    if definition is None:
        if not is_same:
            raise NeedsTopLevel("its parameters have changed, and another function begins on its line")
        return Defaults.of(function)
    defaults = _defaults(definition, _present(function), is_unsure=not is_same)
    return Defaults.of(function)._replace(kept=defaults.kept) if is_same and _has_all(function, defaults) else defaults


def may_break_callers(function: FunctionType, code: CodeType, defaults: Defaults) -> bool:
    """Whether a call that suits the function as it is may not suit it with this code."""
    old = function.__code__
    old_positional, new_positional = (list(some.co_varnames[: some.co_argcount]) for some in (old, code))
    old_names, new_names = (set(some.co_varnames[: some.co_argcount + some.co_kwonlyargcount]) for some in (old, code))
    optional = {*new_positional[len(new_positional) - len(defaults.positional or ()) :], *(defaults.by_keyword or ())}
    return (
        new_positional[: len(old_positional)] != old_positional
        or not old_names <= new_names
        or not new_names - optional <= old_names - _present(function).keys()
        or bool(old.co_flags & _STARRED & ~code.co_flags)
    )


def _present(function: FunctionType) -> dict[str, Any]:
    code = function.__code__
    positional = zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()))
    return {**dict(positional), **(function.__kwdefaults__ or {})}


def _has_all(function: FunctionType, defaults: Defaults) -> bool:
    return len(defaults.positional or ()) + len(defaults.by_keyword or ()) <= len(_present(function))


def _defaults(definition: Definition, present: dict[str, Any], *, is_unsure: bool) -> Defaults:
    kept = []

    def value_of(parameter: ast.arg, node: ast.expr) -> Any:
        if parameter.arg not in present:
            return literal(node, f"the default of {parameter.arg}")
        if differs(node, present[parameter.arg]) or (is_unsure and not isinstance(node, ast.Constant)):
            kept.append(parameter.arg)
        return present[parameter.arg]

    arguments = definition.args
    parameters = [*arguments.posonlyargs, *arguments.args]
    positional = tuple(map(value_of, parameters[len(parameters) - len(arguments.defaults) :], arguments.defaults))
    by_keyword = {
        parameter.arg: value_of(parameter, node)
        for parameter, node in zip(arguments.kwonlyargs, arguments.kw_defaults)
        if node is not None
    }
    return Defaults(positional or None, by_keyword or None, tuple(kept))
