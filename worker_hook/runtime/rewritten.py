"""What the rest of the hook must know of code that `python -m raydbg.retry` has rewritten."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType

SYS = "__raydbg_sys__"  # The global by which such code reaches us.

texts: dict[str, str] = {}  # By file, as it was loaded.
compilers: list[Callable[[str, str], CodeType]] = []  # The one that rewrites, given a text and its file's name.


def is_rewritten(code: CodeType) -> bool:
    return SYS in code.co_names
