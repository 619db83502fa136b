"""Plain facts about a code object, and about whose code a frame runs."""

from __future__ import annotations

from types import CodeType, FrameType

SUSPENDABLE = 0x20 | 0x80 | 0x200  # The flags of a generator, a coroutine and an async generator.


def is_ours(frame: FrameType) -> bool:
    """Whether the frame runs one of our own modules, or our copy of another module."""
    name = frame.f_globals.get("__name__")
    return "__raydbg__" in frame.f_builtins or (type(name) is str and name.startswith("raydbg."))


def lines_of(code: CodeType) -> set[int]:
    import dis

    return {code.co_firstlineno, *(line for _, line in dis.findlinestarts(code) if line)}
