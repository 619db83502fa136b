"""Reads another process's variables as they are now. /proc has only those that it was started with.

Ray Train and torch.multiprocessing set RANK later, and a forked child changes what it has inherited.
"""

from __future__ import annotations

import contextlib
import os
import struct
from typing import Any, BinaryIO

_POINTER = struct.Struct("P")
_MOST_VARIABLES = 4000
_PIECE_BYTES = 256  # The values that matter here are short.
_UNREADABLE = (OSError, ValueError, OverflowError, struct.error)  # After an exec or an exit, reads come back empty.


def current(pid: int, maps: str) -> dict[str, str]:
    """The process's variables, or none if its memory may not be read. `maps` is the text of /proc/PID/maps."""
    with contextlib.suppress(*_UNREADABLE), open(f"/proc/{pid}/mem", "rb", 0) as memory:
        if (address := _address_of_environ(pid, maps)) is not None:
            table = _read(memory, _POINTER.unpack(_read(memory, address, _POINTER.size))[0], 8 * _MOST_VARIABLES)
            found: dict[str, str] = {}
            for (pointer,) in _POINTER.iter_unpack(table):
                if not pointer:
                    return found
                name, _, value = os.fsdecode(_read(memory, pointer, _PIECE_BYTES).partition(b"\0")[0]).partition("=")
                found[name] = value
    return {}


def _read(memory: BinaryIO, address: int, size: int) -> bytes:
    return os.pread(memory.fileno(), size, address)


def _address_of_environ(pid: int, maps: str) -> int | None:
    """Find `environ` in the process. A program that has its own copy of that C library variable uses the copy."""
    starts: dict[str, tuple[int, str]] = {}
    program = os.readlink(f"/proc/{pid}/exe")
    for row in maps.splitlines():
        if row.endswith(program) or "/libc." in row or "/libc-" in row:
            span, _, _, device, inode, path = row.split(maxsplit=5)
            starts.setdefault(path, (int(span.partition("-")[0], 16), f"{device} {inode}"))
    for path in sorted(starts, key=lambda path: path != program):
        start, identity = starts[path]
        if identity not in _offsets:
            _offsets[identity] = _offset_of_environ(f"/proc/{pid}/root{path}")
        if (offset := _offsets[identity]) is not None:
            return start + offset
    return None


_offsets: dict[str, int | None] = {}


def _offset_of_environ(file: str) -> int | None:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with contextlib.suppress(ELFError), open(file, "rb") as stream:
        elf: Any = ELFFile(stream)
        table = elf.get_section_by_name(".gnu.hash") or elf.get_section_by_name(".hash")
        if not table:
            return None
        for name in ("__environ", "environ"):
            symbol = table.get_symbol(name)
            if symbol and symbol["st_shndx"] != "SHN_UNDEF":
                first = next(segment for segment in elf.iter_segments() if segment["p_type"] == "PT_LOAD")
                return int(symbol["st_value"] - (first["p_vaddr"] - first["p_offset"]))
    return None
