"""Gives the snapshot of an out-of-memory error its table. Other errors pay only for loading this module."""

from __future__ import annotations

import sys

from ...integrations.ray import failures
from ...integrations.torch import allocator_adapter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import FrameType


def explain(error: BaseException, stack: Sequence[FrameType]) -> str:
    is_out_of_memory = issubclass(type(error), MemoryError) or allocator_adapter.is_out_of_memory(error)
    if not is_out_of_memory or failures.came_from_elsewhere(error) or sys.platform != "linux":
        return ""
    try:
        from . import answers

        return answers.table(stack)
    except (MemoryError, ImportError):  # A library cannot be loaded with no room to map it.
        return "Too little memory was left to find what held it."
