"""The functions of ours that the interpreter, or the job's code, calls on the job's own threads.

Whatever rewrites the code that a thread runs, as torch's Dynamo does, is told to leave these and their callees alone.
"""

from _weakref import ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    F = TypeVar("F", bound=Callable[..., Any])

_functions: "set[Any]" = set()  # Weak references, since some wrappers last only for one expression.
_listeners: "list[Callable[[Any], None]]" = []


def entry_point(function: "F") -> "F":
    _functions.add(ref(function, _functions.discard))
    for listener in _listeners:
        listener(function)
    return function


def for_each(listener: "Callable[[Any], None]") -> None:
    """Call `listener` with every entry point, and with those of modules that are loaded later."""
    _listeners.append(listener)
    for function in filter(None, [reference() for reference in list(_functions)]):
        listener(function)
