"""The one private name of cloudpickle's that raydbg uses, in the library itself and in the copies that others carry."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any


def on_pickled_function(module: Any, note: Callable[[CodeType], None]) -> None:
    """`note` gets the code of each function that is pickled by value, as those of `__main__` are."""
    get_state = vars(module).get("_function_getstate")
    if get_state is None:  # Before release 3, it was in the other of two modules.
        return

    def patched(function: Any) -> Any:
        note(function.__code__)
        return get_state(function)

    module._function_getstate = patched
