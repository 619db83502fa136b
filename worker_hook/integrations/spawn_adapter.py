"""Hands a text to each child that multiprocessing spawns, or takes from its fork server, or that joblib starts.

It travels in the data from which the child prepares itself. A child with no hook ignores it.
"""

from __future__ import annotations

from ..runtime.patching import Patch, WrappedCall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

MULTIPROCESSING, JOBLIB = "multiprocessing.spawn", "joblib.externals.loky.backend.spawn"
_KEY = "raydbg"


def hand_to_children(text: Callable[[], str]) -> list[Patch]:
    def add(call: WrappedCall) -> None:
        if call.has_returned:
            call.result[_KEY] = text()

    return [Patch(module, "get_preparation_data", after=add) for module in (MULTIPROCESSING, JOBLIB)]


def take_from_parent(module: str, take: Callable[[str], None]) -> Patch:
    """`take` gets the text once the child has imported the main script."""

    def after_preparing(call: WrappedCall) -> None:
        if call.has_returned and (text := call.arguments[0].get(_KEY)):
            take(text)

    return Patch(module, "prepare", after=after_preparing)
