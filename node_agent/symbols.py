"""Finds a variable of a C program or library in another process."""

from __future__ import annotations

import contextlib
import os
from typing import Any

_spans: dict[tuple[str, tuple[str, ...]], range | None] = {}  # By file and names: the place, from the file's start.


def find(pid: int, maps: str, libraries: tuple[str, ...], names: tuple[str, ...]) -> range | None:
    """The addresses of the variable that has one of these names. `maps` is the text of /proc/PID/maps.

    `libraries` are parts of paths. A program that has its own copy of a library's variable uses the copy.
    """
    starts: dict[str, tuple[int, str]] = {}
    program = os.readlink(f"/proc/{pid}/exe")
    for row in maps.splitlines():
        if row.endswith(program) or any(library in row for library in libraries):
            span, _, _, device, inode, path = row.split(maxsplit=5)
            starts.setdefault(path, (int(span.partition("-")[0], 16), f"{device} {inode}"))
    for path in sorted(starts, key=lambda path: path != program):
        start, identity = starts[path]
        if (identity, names) not in _spans:
            _spans[identity, names] = _span_in(f"/proc/{pid}/root{path}", names)
        if (found := _spans[identity, names]) is not None:
            return range(start + found.start, start + found.stop)
    return None


def _span_in(file: str, names: tuple[str, ...]) -> range | None:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with contextlib.suppress(ELFError), open(file, "rb") as stream:
        elf: Any = ELFFile(stream)
        table = elf.get_section_by_name(".gnu.hash") or elf.get_section_by_name(".hash")
        if not table:
            return None
        for name in names:
            symbol = table.get_symbol(name)
            if symbol and symbol["st_shndx"] != "SHN_UNDEF":
                first = next(segment for segment in elf.iter_segments() if segment["p_type"] == "PT_LOAD")
                offset = symbol["st_value"] - (first["p_vaddr"] - first["p_offset"])
                return range(offset, offset + symbol["st_size"])
    return None
