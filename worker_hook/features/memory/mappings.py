"""What the kernel knows of a range of addresses: whether it is a file's, and how much of it has been written."""

from __future__ import annotations

import bisect
import ctypes
import os
from enum import Enum, auto
from functools import cache
from typing import Any

from ...core.inspection import kernel

_PAGE = os.sysconf("SC_PAGE_SIZE")
_LEAST_CHECKED = 1 << 20  # Bytes.
_WINDOW, _MOST_WINDOWS = 2048, 256  # Pages in one call, and calls for one buffer.
_IN_MEMORY = ("/dev/zero", "/memfd:", "/SYSV", "/anon_hugepage", "/dev/nvidia", "/dmabuf")


class Backing(Enum):
    PRIVATE = auto()
    FILE = auto()
    SHARED_MEMORY = auto()
    OBJECT_STORE = auto()


class Mappings:
    def __init__(self) -> None:
        self._starts: list[int] = []
        self._others: list[tuple[int, Backing]] = []  # Each with its end. What is not listed is private.
        for line in kernel.read(os.getpid(), os.getpid(), "maps").splitlines():
            span, *_, path = line.split(None, 5)
            if path.startswith("/") and not path.startswith(_IN_MEMORY):
                start, end = (int(address, 16) for address in span.split("-"))
                self._starts.append(start)
                self._others.append((end, _backing_of(path)))

    def backing_at(self, address: int) -> Backing:
        index = bisect.bisect_right(self._starts, address) - 1
        return self._others[index][1] if index >= 0 and address < self._others[index][0] else Backing.PRIVATE


def _backing_of(path: str) -> Backing:
    if os.path.basename(path).startswith("plasma"):
        return Backing.OBJECT_STORE
    return Backing.SHARED_MEMORY if path.startswith("/dev/shm/") else Backing.FILE


def resident_bytes(address: int, size: int) -> int:
    """How much of a buffer is in memory. `numpy.zeros` takes none until it is written. A large one is sampled."""
    if size < _LEAST_CHECKED or not address or (mincore := _mincore()) is None:
        return size
    first, pages = address // _PAGE, size // _PAGE
    flags = ctypes.create_string_buffer(_WINDOW)
    absent = checked = 0
    for start in range(0, pages, max(_WINDOW, pages // _MOST_WINDOWS)):
        length = min(_WINDOW, pages - start)
        if mincore((first + start) * _PAGE, length * _PAGE, flags) == 0:
            absent, checked = absent + flags.raw.count(0, 0, length), checked + length
    return size - size * absent // max(checked, 1)


@cache
def _mincore() -> Any:
    mincore = getattr(ctypes.PyDLL(None), "mincore", None)  # Through PyDLL it keeps the GIL.
    if mincore is not None:
        mincore.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p
    return mincore
