"""Copies the job's memory without bringing in a page that is not there.

Reading a page of shared memory that was never written allocates it, and reading one of a mapped file fetches it, from a
disk that may hang. Linux says in /proc/self/pagemap which pages this process has. Elsewhere all are read.
"""

from __future__ import annotations

import bisect
import ctypes
import itertools
import os
import sys

from . import memory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

_PAGE = os.sysconf("SC_PAGE_SIZE")
_MOST_PAGES_PER_LOOKUP = 1 << 16
_IS_HELD = bytes(byte >= 0x40 for byte in range(256))  # By the last byte of a page's entry: present, or swapped out.
_SHARED_MEMORY = (b"/dev/zero", b"/dev/shm/", b"/memfd:", b"/SYSV", b"[anon_shmem")
_OWN, _SHARED, _FILE = range(3)  # The kinds of mapping.


class Pages:
    """Reads pages. Those that are in the node's memory, but not yet in this process's, count against `spare_bytes`."""

    def __init__(self, spare_bytes: int) -> None:
        self._spare_pages = spare_bytes // _PAGE
        self._most_shared = 0
        self._mappings: list[tuple[int, int, int]] = []  # Each with its start, end and kind.
        self._has_swapped: bool | None = None

    def copy_runs(self, starts: Sequence[int], length: int) -> bytearray:
        """As `memory.copy_runs`. Memory that was never written comes as the zeros that it would read as."""
        first, end = min(starts) // _PAGE, -(-(max(starts) + length) // _PAGE)
        if sys.platform != "linux" or (end - first <= _MOST_PAGES_PER_LOOKUP and 0 not in _held(first, end)):
            return memory.copy_runs(starts, length)
        if len(starts) > 1:
            half = len(starts) // 2
            return self.copy_runs(starts[:half], length) + self.copy_runs(starts[half:], length)
        copy = bytearray(length)
        (start,) = starts
        for first_read, end_read in self._worth_reading(first, end):
            low, high = max(first_read * _PAGE, start), min(end_read * _PAGE, start + length)
            copy[low - start : high - start] = memory.copy_runs([low], high - low)
        return copy

    def _worth_reading(self, first: int, end: int) -> Iterator[tuple[int, int]]:
        """The runs among these pages that are not known to be zeros. Raises Unreadable."""
        for is_held, low, high in _runs(_held(first, end), first):
            if is_held:
                yield low, high
            while not is_held and low < high:
                mapping_end, kind = self._mapping_at(low)
                yield from self._not_held(low, min(high, mapping_end), kind)
                low = mapping_end

    def _not_held(self, first: int, end: int, kind: int) -> Iterator[tuple[int, int]]:
        for is_resident, low, high in _runs(_resident(first, end), first):
            if kind == _OWN and (is_resident or self._may_be_swapped()):  # That maps no more than zeros.
                yield low, high
            elif is_resident:
                # The kernel maps a page's neighbours too, so only its own count is true.
                self._most_shared = self._most_shared or _shared_pages() + self._spare_pages
                if _shared_pages() + high - low > self._most_shared:
                    raise memory.Unreadable(
                        "this process had not read it, and reading more would take the job's memory"
                    )
                yield low, high
            elif kind == _FILE or (kind == _SHARED and self._may_be_swapped()):
                raise memory.Unreadable("the rest was not in memory, and a snapshot loads nothing from a disk")

    def _mapping_at(self, page: int) -> tuple[int, int]:
        """The end and the kind of the mapping that holds this page."""
        self._mappings = self._mappings or _read_mappings()
        start, end, kind = self._mappings[bisect.bisect_left(self._mappings, (page + 1,)) - 1]
        if not start <= page < end:
            raise memory.Unreadable(memory.NOT_MAPPED)
        return end, kind

    def _may_be_swapped(self) -> bool:
        if self._has_swapped is None:
            with open("/proc/meminfo", "rb") as file:
                amounts = {line.split()[1] for line in file if line.startswith((b"SwapTotal", b"SwapFree"))}
            self._has_swapped = len(amounts) > 1
        return self._has_swapped


def _runs(flags: bytes, first: int) -> Iterator[tuple[int, int, int]]:
    """Each run of equal flags: that flag, its first page and its end."""
    for flag, run in itertools.groupby(flags):
        end = first + len(bytes(run))
        yield flag, first, end
        first = end


def _held(first: int, end: int) -> bytes:
    """A byte for each page: 1 if this process has it. All are 0 in a sandbox that does not say."""
    try:
        with open("/proc/self/pagemap", "rb", buffering=0) as file:
            entries = os.pread(file.fileno(), 8 * (end - first), 8 * first)
    except OSError:
        entries = b""
    return entries[7 if sys.byteorder == "little" else 0 :: 8].translate(_IS_HELD).ljust(end - first, b"\0")


def _shared_pages() -> int:
    """How many pages of files and of shared memory this process has."""
    with open("/proc/self/statm", "rb") as file:
        return int(file.read().split()[2])


def _resident(first: int, end: int) -> bytes:
    """A byte for each page: 1 if it is in the node's memory."""
    flags = ctypes.create_string_buffer(end - first)
    if ctypes.CDLL(None).mincore(ctypes.c_void_p(first * _PAGE), ctypes.c_size_t(len(flags) * _PAGE), flags):
        raise memory.Unreadable(memory.NOT_MAPPED)
    return flags.raw


def _read_mappings() -> list[tuple[int, int, int]]:
    """The mappings that may be read."""
    mappings = []
    with open("/proc/self/maps", "rb") as file:
        for line in file:
            addresses, permissions, _, _, inode, *path = line.split(maxsplit=5)
            start, end = (int(address, 16) // _PAGE for address in addresses.split(b"-"))
            if permissions.startswith(b"r") and inode == b"0" and permissions.endswith(b"p"):
                mappings.append((start, end, _OWN))
            elif permissions.startswith(b"r"):
                mappings.append((start, end, _SHARED if b"".join(path).startswith(_SHARED_MEMORY) else _FILE))
    return mappings
