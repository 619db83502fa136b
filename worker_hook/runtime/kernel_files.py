"""Reads a small file in /proc or /sys, so that no Python code of the job can run between the open and the close.

The resting thread reads such files at any moment. If a job closed all descriptors just then and opened a file, it would
get our number, and we would close its file. So the calls keep the GIL, and iterators make them, with no bytecode.
"""

from __future__ import annotations

import ctypes
import itertools
import os

_PAGE = 4096  # One read gives no more of some files.
_TRIES = 3
_libc = ctypes.PyDLL(None)
_libc.read.argtypes = ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t


def read(path: str, pages: int = 8) -> bytes:
    """Empty if the file cannot be read."""
    buffer = ctypes.create_string_buffer(pages * _PAGE)
    places = range(ctypes.addressof(buffer), ctypes.addressof(buffer) + len(buffer), _PAGE)
    for _ in range(_TRIES):
        *counts, closed = _open_read_close(os.fsencode(path), places)
        if len(counts) == pages:
            return read(path, 8 * pages)
        if closed == 0:  # Otherwise it is missing, or a call of the job's that was under way has closed it.
            return b"".join(map(ctypes.string_at, places, counts))
    return b""


def _open_read_close(path: bytes, places: range) -> list[int]:
    """The number of bytes that were read to each place, and then the result of `close`."""
    to_read, to_close = itertools.tee(map(_libc.open, [path], [os.O_RDONLY | os.O_CLOEXEC]))
    again_and_again = itertools.chain.from_iterable(map(itertools.repeat, to_read))
    counts = map(_libc.read, again_and_again, places, itertools.repeat(_PAGE))
    return list(itertools.chain(itertools.takewhile((0).__lt__, counts), map(_libc.close, to_close)))
