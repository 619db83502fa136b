"""Foresees, from the source of the frames above it, whether anything may handle an error. It runs none of their code.

In doubt the answer is yes. If the error then goes on after all, it is offered again further out.
"""

from __future__ import annotations

import ast
import dis
import inspect
from types import CodeType, FrameType, FunctionType
from typing import Any

from ....core.inspection import frames
from ....cpython import variables
from ....integrations import forwarders_adapter
from ....runtime import job, live_frames
from . import rewriting, syntax

_UNKNOWN = object()
_TRANSPARENT = ("<frozen importlib.", "<frozen runpy>")
# Python itself expects these errors from these methods, as in `hasattr`, or in a loop over a sequence.
_EXPECTED = {
    "__del__": Exception,
    "__get__": AttributeError,
    "__getattr__": AttributeError,
    "__getattribute__": AttributeError,
    "__getitem__": LookupError,
    "__len__": TypeError,
    "__length_hint__": TypeError,
}
_EXITS = ("_exit", "abort", "exit", "quit")
_SWALLOWING_WORDS = ("catch", "ignor", "raises", "suppress", "swallow")


def may_be_handled(error: BaseException, frame: FrameType) -> bool:
    callee = None
    for caller in live_frames.outward(frame):
        if forwarders_adapter.is_end_of_program(caller):
            return _may_be_handled_by_parent(error, caller)
        if callee is not None and _is_expected(error, callee, caller):
            return True
        if forwarders_adapter.keeps_error_for_later(caller):
            return True
        is_transparent = frames.is_ours(caller) or caller.f_code.co_filename.startswith(_TRANSPARENT)
        if not (is_transparent or forwarders_adapter.passes_error_on(caller)) and _may_stop(error, caller):
            return True
        callee = caller
    return callee is not None and frames.can_suspend(callee)  # Before Python 3.10, `throw` hides who has called it.


def _may_be_handled_by_parent(error: BaseException, start: FrameType) -> bool:
    """A forked worker still has its parent's stack. Its error is raised again somewhere in that function."""
    parents = next(filter(frames.is_users, live_frames.outward(start)), None)
    if parents is None:
        return False
    scope = syntax.scope_of(parents.f_code)
    tries = [node for node in rewriting.in_scope(scope.body if scope else []) if hasattr(node, "handlers")]
    return any(_may_catch(error, node, parents) for node in tries) or may_be_handled(error, parents)


def _is_expected(error: BaseException, callee: FrameType, caller: FrameType) -> bool:
    is_expected = isinstance(error, _EXPECTED.get(callee.f_code.co_name, ()))
    if not (is_expected or isinstance(error, AttributeError)):
        return False
    place = syntax.place_of(caller.f_code, frames.line_of(caller))
    nodes = list(ast.walk(place.statement)) if place and place.statement else []
    if callee.f_code.co_name == "__getitem__":
        return is_expected and not (nodes and _is_subscripting(caller))
    asks = any(isinstance(node, ast.Name) and node.id in ("getattr", "hasattr") for node in nodes)
    return is_expected or (_is_property(callee) and (asks or not nodes or _has_fallback(callee)))


def _is_subscripting(frame: FrameType) -> bool:
    step = [step for step in dis.get_instructions(frame.f_code) if step.offset <= frame.f_lasti][-1]
    return step.opname == "BINARY_SUBSCR" or step.argrepr == "[]"


def _is_property(frame: FrameType) -> bool:
    """Whether the function may have been called for an attribute: it is not a plain method, and takes only `self`."""
    if frame.f_code.co_argcount != 1:
        return False
    member = inspect.getattr_static(type(variables.first_argument(frame)), frame.f_code.co_name, None)
    return frame.f_code.co_name == "<lambda>" or (member is not None and type(member) is not FunctionType)


def _has_fallback(frame: FrameType) -> bool:
    return inspect.getattr_static(type(variables.first_argument(frame)), "__getattr__", None) is not None


def _may_stop(error: BaseException, frame: FrameType) -> bool:
    code = frame.f_code
    if not _has_handlers(code):
        return False
    if (place := syntax.place_of(code, frames.line_of(frame))) is None:
        return True
    for statement, is_in_body in place.around:
        if _leaves(getattr(statement, "finalbody", [])):
            return True
        if is_in_body and hasattr(statement, "handlers") and _may_catch(error, statement, frame):
            return True
        if is_in_body and any(
            _may_swallow(error, item.context_expr, frame) for item in getattr(statement, "items", ())
        ):
            return True
    return False


def _has_handlers(code: CodeType) -> bool:
    if hasattr(code, "co_exceptiontable"):
        return bool(code.co_exceptiontable)
    return any(dis.opname[operation].startswith("SETUP_") for operation in set(code.co_code[::2]))


def _may_catch(error: BaseException, statement: Any, frame: FrameType | None) -> bool:
    for handler in statement.handlers:
        matches = True if handler.type is None else _matches(error, [handler.type], frame)
        if matches is not False and not _ends_in_failure(handler):
            return True
        if matches:
            return False
    return False


def _matches(error: BaseException, nodes: list[ast.expr], frame: FrameType | None) -> bool | None:
    """Whether the error is of one of the classes that these expressions name. None if that cannot be told."""
    kinds = []
    for node in nodes:
        if isinstance(node, ast.Tuple):
            kinds += [_value_of(element, frame) for element in node.elts]
        else:
            value = _value_of(node, frame)
            kinds += value if type(value) is tuple else [value]
    errors = [error, *getattr(error, "exceptions", ())] if type(error).__name__ == "ExceptionGroup" else [error]
    if any(kind is base for kind in kinds for some in errors for base in type(some).__mro__):
        return True
    return False if all(issubclass(type(kind), type) for kind in kinds) else None


def _ends_in_failure(handler: ast.ExceptHandler) -> bool:
    """Whether the handler always raises the same error again, or ends the program."""
    last = handler.body[-1]
    if isinstance(last, ast.Raise):
        is_same = last.exc is None or (isinstance(last.exc, ast.Name) and last.exc.id == handler.name)
        is_final = is_same or _called_name(last.exc) == "SystemExit"
    else:
        is_final = isinstance(last, ast.Expr) and _called_name(last.value) in _EXITS
    return is_final and not _leaves(handler.body)


def _leaves(block: list[ast.stmt]) -> bool:
    return any(isinstance(node, (ast.Break, ast.Continue, ast.Return)) for node in rewriting.in_scope(block))


def _called_name(node: ast.expr | None) -> str:
    function = getattr(node, "func", None)
    return getattr(function, "id", None) or getattr(function, "attr", "")


def _may_swallow(error: BaseException, manager: ast.expr, frame: FrameType) -> bool:
    """The manager itself is out of reach, so this goes by what its expression names."""
    named = manager.func if isinstance(manager, ast.Call) else manager
    if isinstance(named, ast.Attribute) and named.attr == "_recreate_cm":  # The manager is used as a decorator.
        named = named.value
    value = _value_of(named, frame)
    if isinstance(manager, ast.Call) and value is job.peek("contextlib", "suppress"):
        return _matches(error, manager.args, frame) is not False
    if any(word in _called_name(manager).lower() for word in _SWALLOWING_WORDS):
        return _called_name(manager) not in ("catch_nan", "catch_warnings")
    if type(value) is FunctionType:
        function = inspect.unwrap(value)
        is_generator = bool(function.__code__.co_flags & inspect.CO_GENERATOR)
        return _catches_at_yield(error, function.__code__) if is_generator else "suppress" in function.__code__.co_names
    if (generator := inspect.getattr_static(value, "gen", None)) is not None and hasattr(generator, "gi_code"):
        return _catches_at_yield(error, generator.gi_code)
    kind = value if issubclass(type(value), type) else type(value)
    if kind in (job.peek("contextlib", "ExitStack"), job.peek("contextlib", "AsyncExitStack")):
        return "suppress" in frame.f_code.co_names
    exits = [inspect.getattr_static(kind, name, None) for name in ("__exit__", "__aexit__")]
    return any(_may_return_true(method.__code__) for method in exits if type(method) is FunctionType)


def _catches_at_yield(error: BaseException, code: CodeType) -> bool:
    if (scope := syntax.scope_of(code)) is None:
        return _has_handlers(code)
    blocks = [node for node in rewriting.in_scope(scope.body) if hasattr(node, "handlers")]
    around_yield = [node for node in blocks if rewriting.yields(node.body)]  # type: ignore[attr-defined]
    return "suppress" in code.co_names or any(_may_catch(error, node, None) for node in around_yield)


def _may_return_true(code: CodeType) -> bool:
    """What only hands on the result of another `__exit__` does not count."""
    scope = syntax.scope_of(code)
    results = [node.value for node in rewriting.in_scope(scope.body if scope else []) if isinstance(node, ast.Return)]
    return any(
        bool(result.value) if isinstance(result, ast.Constant) else _called_name(result) != "__exit__"
        for result in results
        if result is not None
    )


def _value_of(node: ast.expr, frame: FrameType | None) -> Any:
    """What a name, or a chain of attributes, stands for in the frame. With no frame, only builtins are known."""
    if isinstance(node, ast.Attribute):
        owner = _value_of(node.value, frame)
        return owner if owner is _UNKNOWN else inspect.getattr_static(owner, node.attr, _UNKNOWN)
    if not isinstance(node, ast.Name):
        return _UNKNOWN
    if frame is None:
        return job.peek("builtins", node.id) or _UNKNOWN
    if node.id in variables.names_of(frame.f_code):
        return variables.read(frame).get(node.id, _UNKNOWN)
    return frame.f_globals.get(node.id, frame.f_builtins.get(node.id, _UNKNOWN))
