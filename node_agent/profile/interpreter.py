"""Reads from outside what a process's stacks do not show: whether it collects garbage, and where its GIL is."""

from __future__ import annotations

import contextlib
import os
import struct

from .. import symbols
from ..environment import UNREADABLE

_WORD = 8
# Python 3.9 to 3.13: the collector's three generations are followed by a pointer to the first of them.
_GENERATIONS_BYTES = 72
_COLLECTING = 176  # From the first generation.
_HEAD_OF_RUNTIME = 64  # Up to Python 3.10, the interpreter lies elsewhere, and a pointer in here leads to it.
_HEAD_OF_INTERPRETER = 2048
# Python 3.14 publishes its offsets at the start of its runtime. These are where it has those of the list of
# interpreters, of an interpreter's collector, and of the collector's flag.
_PUBLISHED = {(3, 14): (40, 88, 656)}
_NUMBER_IN_PTHREAD = {"x86_64": 720, "aarch64": 208}.get(os.uname().machine, 0)  # In glibc.


class Interpreter:
    """Use it in a `with` block. Where the process's memory may not be read, it knows nothing."""

    def __init__(self, pid: int, maps: str) -> None:
        self.runtime = range(0)  # The addresses of Python's own state, which has the GIL in it.
        self._memory: int | None = None
        self._collecting: int | None = None
        with contextlib.suppress(*UNREADABLE):
            self._memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
            self.runtime = symbols.find(pid, maps, ("/libpython",), ("_PyRuntime",)) or range(0)
            self._collecting = self._find_flag()

    def __enter__(self) -> Interpreter:
        return self

    def __exit__(self, *_: object) -> None:
        if self._memory is not None:
            os.close(self._memory)

    def is_collecting(self) -> bool | None:
        if self._collecting is None:
            return None
        flag = self._read(self._collecting, 4, "i")
        return flag == (1,) if flag in ((0,), (1,)) else None

    def task_of(self, ident: int, tasks: dict[int, int]) -> int | None:
        """The kernel's number for a thread, or None once it has ended. `tasks` has ours by the process's own.

        A thread's ident is the address of the C library's record of it, which has that number in it.
        """
        number = self._read(ident + _NUMBER_IN_PTHREAD, 4, "i")
        return tasks.get(number[0]) if number else None

    def _find_flag(self) -> int | None:
        start = self.runtime.start
        words = self._read(start, len(self.runtime))
        if not words:
            return None
        if struct.pack("Q", words[0]) == b"xdebugpy" and (version := (words[1] >> 24, words[1] >> 16 & 255)) > (3, 13):
            if version not in _PUBLISHED:
                return None
            interpreters, collector, flag = (words[offset // _WORD] for offset in _PUBLISHED[version])
            return words[interpreters // _WORD] + collector + flag
        regions = [
            (pointer, self._read(pointer, _HEAD_OF_INTERPRETER)) for pointer in words[: _HEAD_OF_RUNTIME // _WORD]
        ]
        for address, region in [*regions, (start, words)]:
            for index, word in enumerate(region):
                if word == address + index * _WORD - _GENERATIONS_BYTES:
                    return word + _COLLECTING
        return None

    def _read(self, address: int, size: int, kind: str = "Q") -> tuple[int, ...]:
        """Empty if that memory cannot be read."""
        with contextlib.suppress(*UNREADABLE):
            if self._memory is not None:
                data = os.pread(self._memory, size, address)
                return struct.unpack_from(f"{len(data) // struct.calcsize(kind)}{kind}", data)
        return ()
