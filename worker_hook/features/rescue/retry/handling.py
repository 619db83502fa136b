"""Foresees, from the source of the frames above it, whether anything may handle an error. It runs none of their code.

In doubt the answer is yes. If the error then goes on after all, it is offered again further out.
"""

from __future__ import annotations

import ast
import dis
import inspect
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any

from ....core.inspection import frames
from ....cpython import variables
from ....integrations import forwarders_adapter
from ....runtime import job, live_frames
from . import rewriting, syntax
from .lookup import Scope, value_of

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
_EXITS = ("SystemExit", "_exit", "abort", "exit", "quit")
_SWALLOWING_WORDS = ("catch", "ignor", "raises", "suppress", "swallow")


def may_be_handled(error: BaseException, frame: FrameType) -> bool:
    if isinstance(error.__context__, GeneratorExit):  # Python only prints what a generator raises as it is collected.
        return True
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
    if callee is None:
        return False
    is_callback = frames.is_users(callee) and callee.f_code.co_name != "<module>"  # As one of atexit's is.
    return is_callback or frames.can_suspend(callee)  # Before Python 3.10, `throw` hides who has called it.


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
    asks = asks or (type(_member_of(callee)) is property and not _step_of(caller).opname.startswith("LOAD_"))
    return is_expected or (_is_property(callee) and (asks or not nodes or _has_fallback(callee)))


def _step_of(frame: FrameType) -> dis.Instruction:
    return [step for step in dis.get_instructions(frame.f_code) if step.offset <= frame.f_lasti][-1]


def _is_subscripting(frame: FrameType) -> bool:
    step = _step_of(frame)
    return step.opname == "BINARY_SUBSCR" or step.argrepr == "[]"


def _is_property(frame: FrameType) -> bool:
    """Whether the function may have been called for an attribute: it is not a plain method, and takes only `self`."""
    if frame.f_code.co_argcount != 1:
        return False
    member = _member_of(frame)
    return frame.f_code.co_name == "<lambda>" or (member is not None and type(member) is not FunctionType)


def _member_of(frame: FrameType) -> object:
    """What the class of the function's first argument has under the function's name."""
    owner = variables.first_argument(frame) if frame.f_code.co_argcount else None
    return inspect.getattr_static(type(owner), frame.f_code.co_name, None)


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
        if is_in_body and _may_end_in(error, statement, frame):
            return True
    return False


def _has_handlers(code: CodeType) -> bool:
    if hasattr(code, "co_exceptiontable"):
        return bool(code.co_exceptiontable)
    return any(dis.opname[operation].startswith("SETUP_") for operation in set(code.co_code[::2]))


def _may_catch(error: BaseException, statement: Any, scope: Scope) -> bool:
    for handler in statement.handlers:
        matches = True if handler.type is None else _matches(error, [handler.type], scope)
        if matches is not False and not _ends_in_failure(handler):
            return True
        if matches:
            return False
    return False


def _matches(error: BaseException, nodes: list[ast.expr], scope: Scope) -> bool | None:
    """Whether the error is of one of the classes that these expressions name. None if that cannot be told."""
    kinds = []
    for node in nodes:
        if isinstance(node, ast.Tuple):
            kinds += [value_of(element, scope) for element in node.elts]
        else:
            value = value_of(node, scope)
            kinds += value if type(value) is tuple else [value]
    errors = [error, *getattr(error, "exceptions", ())] if type(error).__name__ == "ExceptionGroup" else [error]
    if any(kind is base for kind in kinds for some in errors for base in type(some).__mro__):
        return True
    return False if all(issubclass(type(kind), type) for kind in kinds) else None


def _ends_in_failure(handler: ast.ExceptHandler) -> bool:
    """Whether the handler always raises the same error again, or takes any error and ends the program as failed."""
    last = handler.body[-1]
    if isinstance(last, ast.Raise) and (last.exc is None or getattr(last.exc, "id", "") == handler.name):
        return not _leaves(handler.body)
    call = getattr(last, "exc", None) or getattr(last, "value", None)
    if not isinstance(call, ast.Call) or _called_name(call) not in _EXITS:
        return False
    is_success = _called_name(call) != "abort" and [*map(ast.unparse, call.args), "0"][0] in ("0", "None")
    takes_any = handler.type is None or ast.unparse(handler.type) in ("BaseException", "Exception")
    return takes_any and not is_success and not _leaves(handler.body)


def _leaves(block: list[ast.stmt]) -> bool:
    """Whether a `return`, or a `break` or a `continue` of a loop around it, may leave the block."""
    nodes = list(rewriting.in_scope(block))
    loops = [node for node in nodes if isinstance(node, rewriting.LOOPS)]
    in_own_loops = {id(node) for loop in loops for node in rewriting.in_scope(loop.body)}
    jumps = [node for node in nodes if isinstance(node, (ast.Break, ast.Continue)) and id(node) not in in_own_loops]
    return bool(jumps) or any(isinstance(node, ast.Return) for node in nodes)


def _called_name(node: ast.expr | None) -> str:
    function = getattr(node, "func", None)
    return getattr(function, "id", None) or getattr(function, "attr", "")


def _may_swallow(error: BaseException, item: ast.withitem, scope: Scope) -> bool:
    """The manager itself is out of reach, so this goes by what its expression names."""
    manager = item.context_expr
    if isinstance(manager, ast.IfExp):
        return any(_may_swallow(error, ast.withitem(branch, None), scope) for branch in (manager.body, manager.orelse))
    named = manager.func if isinstance(manager, ast.Call) else manager
    if isinstance(named, ast.Attribute) and named.attr == "_recreate_cm":  # The manager is used as a decorator.
        named = named.value
    value = value_of(named, scope)
    if isinstance(manager, ast.Call) and value is job.peek("contextlib", "suppress"):
        return _matches(error, manager.args, scope) is not False
    if any(word in _called_name(manager).lower() for word in _SWALLOWING_WORDS):
        return _called_name(manager) not in ("catch_nan", "catch_warnings")
    if item.optional_vars is not None and _is_exit_stack(value):
        value = value_of(item.optional_vars, scope)
    return _is_swallowing(error, value)


def _is_swallowing(error: BaseException, value: Any) -> bool:
    """The value is a manager, its class, or a function that makes one."""
    if type(value) is FunctionType:
        function = inspect.unwrap(value)
        if function.__code__.co_flags & inspect.CO_GENERATOR:
            return _catches_at_yield(error, function.__code__, function.__globals__)
        return "suppress" in function.__code__.co_names
    if (generator := inspect.getattr_static(value, "gen", None)) is not None and hasattr(generator, "gi_code"):
        return _catches_at_yield(error, generator.gi_code, getattr(generator.gi_frame, "f_globals", {}))
    if _is_exit_stack(type(value)):
        managers = [callback.__self__ for _, callback in value._exit_callbacks if type(callback) is MethodType]
        return any(_is_swallowing(error, manager) for manager in managers)
    kind = value if issubclass(type(value), type) else type(value)
    exits = [inspect.getattr_static(kind, name, None) for name in ("__exit__", "__aexit__")]
    methods = [method for method in exits if type(method) is FunctionType]
    return not _is_exit_stack(kind) and any(_may_return_true(method.__code__) for method in methods)


def _is_exit_stack(kind: object) -> bool:
    return any(kind is job.peek("contextlib", name) for name in ("AsyncExitStack", "ExitStack"))


def _catches_at_yield(error: BaseException, code: CodeType, names: dict[str, Any]) -> bool:
    if (scope := syntax.scope_of(code)) is None:
        return _has_handlers(code)
    blocks = [node for node in rewriting.in_scope(scope.body) if hasattr(node, "handlers") or hasattr(node, "items")]
    around_yield = [node for node in blocks if rewriting.yields(node.body)]  # type: ignore[attr-defined]
    others = {name: value for name, value in names.items() if name != code.co_name}  # It may use itself.
    return any(_may_end_in(error, node, others) for node in around_yield)


def _may_end_in(error: BaseException, block: Any, scope: Scope) -> bool:
    """Whether this `try` or `with` may handle an error in its body."""
    if hasattr(block, "handlers"):
        return _may_catch(error, block, scope)
    return any(_may_swallow(error, item, scope) for item in getattr(block, "items", ()))


def _may_return_true(code: CodeType) -> bool:
    """What only hands on the result of another `__exit__` does not count."""
    scope = syntax.scope_of(code)
    results = [node.value for node in rewriting.in_scope(scope.body if scope else []) if isinstance(node, ast.Return)]
    return any(
        bool(result.value) if isinstance(result, ast.Constant) else _called_name(result) != "__exit__"
        for result in results
        if result is not None
    )
