"""The C frames of the calling thread."""

from __future__ import annotations

import ctypes
import os
from functools import cache, lru_cache
from typing import Any

_MOST_FRAMES = 2048
_STARTS_THREADS = ("libc.", "libc-", "libpthread")


def libraries() -> set[str] | None:
    """The names of the files that have a frame on the stack. None if it cannot be followed to its start."""
    if not hasattr(_c_library(), "backtrace"):
        return None
    addresses = (ctypes.c_void_p * _MOST_FRAMES)()
    depth = _c_library().backtrace(addresses, _MOST_FRAMES)
    names = [_library_at(address or 0) for address in addresses[:depth]]
    return set(names) if any(name.startswith(_STARTS_THREADS) for name in names[-3:]) else None


@cache
def _c_library() -> Any:
    return ctypes.CDLL(None)


@lru_cache(maxsize=4096)
def _library_at(address: int) -> str:
    found = (ctypes.c_char_p * 4)()  # A `Dl_info`, which starts with the file's path.
    is_known = _c_library().dladdr(ctypes.c_void_p(address), found)
    return os.path.basename(os.fsdecode(found[0])) if is_known and found[0] else ""
