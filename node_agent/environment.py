"""Reads another process's variables as they are now. /proc has only those that it was started with.

Ray Train and torch.multiprocessing set RANK later, and a forked child changes what it has inherited.
"""

from __future__ import annotations

import contextlib
import os
import struct
from typing import BinaryIO

from . import symbols

_POINTER = struct.Struct("P")
_MOST_VARIABLES = 4000
_PIECE_BYTES = 256  # The values that matter here are short.
UNREADABLE = (OSError, ValueError, OverflowError, struct.error)  # After an exec or an exit, reads come back empty.


def current(pid: int, maps: str) -> dict[str, str]:
    """The process's variables, or none if its memory may not be read. `maps` is the text of /proc/PID/maps."""
    with contextlib.suppress(*UNREADABLE), open(f"/proc/{pid}/mem", "rb", 0) as memory:
        if (environ := symbols.find(pid, maps, ("/libc.", "/libc-"), ("__environ", "environ"))) is not None:
            (address,) = _POINTER.unpack(_read(memory, environ.start, _POINTER.size))
            table = _read(memory, address, 8 * _MOST_VARIABLES)
            found: dict[str, str] = {}
            for (pointer,) in _POINTER.iter_unpack(table):
                if not pointer:
                    return found
                name, _, value = os.fsdecode(_read(memory, pointer, _PIECE_BYTES).partition(b"\0")[0]).partition("=")
                found[name] = value
    return {}


def _read(memory: BinaryIO, address: int, size: int) -> bytes:
    return os.pread(memory.fileno(), size, address)
