"""Copies the job's memory through the kernel, so that a bad address is an error and not a fatal signal.

An array's memory may be unmapped, protected, freed by another thread, or that of a file which has been truncated.
"""

from __future__ import annotations

import ctypes
import errno
import math
import os
import sys
from functools import cache
from itertools import chain, repeat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import Any

    CopyRuns = Callable[[Sequence[int], int], bytearray]

NOT_MAPPED = "its memory is not mapped, or its file has shrunk"
_RUNS_PER_CALL = 1024  # Linux takes no more.
_SOCKET_BYTES = 4096  # Any socket has room for so many.
_MOST_WASTE = 4  # A copy may be this many times as large as the elements that are wanted of it.


class Unreadable(Exception):
    """The memory cannot be read. The error's text tells the user why."""


class Layout:
    """Where an array's elements are. `address` is that of the first one, and the strides are in bytes."""

    def __init__(self, address: int, shape: Sequence[int], strides: Sequence[int], width: int) -> None:
        self.address, self.shape, self.strides, self.width = address, tuple(shape), tuple(strides), width

    def pieces(self, most: int) -> Iterator[Layout]:
        """The array's elements in row order, at most `most` at a time."""
        size = math.prod(self.shape)
        if size <= most:
            if size:
                yield self
            return
        length, *inner = self.shape
        rows = most // (size // length)
        step = self.strides[0]
        for start in range(0, length, rows or 1):
            address = self.address + start * step
            if rows:
                yield Layout(address, (min(rows, length - start), *inner), self.strides, self.width)
            else:
                yield from Layout(address, inner, self.strides[1:], self.width).pieces(most)

    def copy(self, copy_runs: CopyRuns) -> tuple[bytearray, Layout]:
        """Copy the array's memory, without wide gaps, and say where the elements are in the copy. Raises Unreadable."""
        axes = sorted(range(len(self.shape)), key=lambda axis: abs(self.strides[axis]))
        outer: list[int] = []  # Along these, each step is copied by itself.
        wanted = _MOST_WASTE * math.prod(self.shape) * self.width
        while axes and self._span(axes)[1] * math.prod(self.shape[axis] for axis in outer) > wanted:
            outer.insert(0, axes.pop())
        before, length = self._span(axes)
        starts = [self.address - before]
        strides = list(self.strides)
        step = length
        for axis in outer:
            starts = [start + index * self.strides[axis] for index in range(self.shape[axis]) for start in starts]
            strides[axis], step = step, step * self.shape[axis]
        return copy_runs(starts, length), Layout(before, self.shape, strides, self.width)

    def check_ends(self) -> None:
        """Check quickly that the array's first and last bytes can be read. Raises Unreadable."""
        if math.prod(self.shape):
            before, length = self._span(range(len(self.shape)))
            copy_runs([self.address - before, self.address - before + length - 1], 1)

    def _span(self, axes: Sequence[int]) -> tuple[int, int]:
        """Along these axes: how many bytes lie before the first element, and how many there are in all."""
        reaches = [(self.shape[axis] - 1) * self.strides[axis] for axis in axes]
        return -sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + self.width


def copy_runs(starts: Sequence[int], length: int) -> bytearray:
    """Copy `length` bytes from each of these addresses, one run after the other. Raises Unreadable."""
    copy = bytearray(len(starts) * length)
    if copy and not (_copy_directly(starts, length, copy) or _copy_through_socket(starts, length, copy)):
        raise Unreadable(NOT_MAPPED)
    return copy


def _copy_directly(starts: Sequence[int], length: int, copy: bytearray) -> bool:
    """Copy with process_vm_readv. False at a bad address, or where the system lacks the call or forbids it."""
    if (read := _process_vm_readv()) is None:
        return False
    target = ctypes.addressof(ctypes.c_char.from_buffer(copy))
    for first in range(0, len(starts), _RUNS_PER_CALL):
        batch = starts[first : first + _RUNS_PER_CALL]
        ours = (ctypes.c_size_t * 2)(target + first * length, len(batch) * length)
        theirs = (ctypes.c_size_t * (2 * len(batch)))(*chain.from_iterable(zip(batch, repeat(length))))
        if read(os.getpid(), ours, 1, theirs, len(batch), 0) != len(batch) * length:
            return False
    return True


def _copy_through_socket(starts: Sequence[int], length: int, copy: bytearray) -> bool:
    """Copy through a socket pair, which is slower, but works on any system, and on memory that a driver has mapped."""
    from . import descriptors

    sender, receiver = descriptors.new_pair()
    with sender, receiver, memoryview(copy) as room:
        position = 0
        for start in starts:
            address = start
            while address < start + length:
                size = min(_SOCKET_BYTES, start + length - address)
                try:
                    sent = sender.send((ctypes.c_char * size).from_address(address))
                except OSError as error:
                    if error.errno != errno.EFAULT:
                        raise
                    return False
                address, end = address + sent, position + sent
                while position < end:
                    position += receiver.recv_into(room[position:end])
    return True


@cache
def _process_vm_readv() -> Any:
    read = getattr(ctypes.CDLL(None), "process_vm_readv", None) if sys.platform == "linux" else None
    if read is not None:
        pointer, number = ctypes.c_void_p, ctypes.c_ulong
        read.argtypes, read.restype = (ctypes.c_int, pointer, number, pointer, number, number), ctypes.c_ssize_t
    return read
