"""The one private name of cloudpickle's that raydbg uses, in the library itself and in the copies that others carry."""

from __future__ import annotations

from ...runtime.patching import Patch, WrappedCall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType


def on_pickled_function(module: str, note: Callable[[CodeType], None]) -> Patch:
    """`note` gets the code of each function that is pickled by value, as those of `__main__` are."""

    def before(call: WrappedCall) -> None:
        note(call.get("func").__code__)

    return Patch(module, "_function_getstate", before=before, optional=True)  # Release 3 moved it to another module.
