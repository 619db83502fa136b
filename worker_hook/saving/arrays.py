"""Gives each array its statistics, and shares the budget for data among them."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Iterable, Iterator
from typing import Any, Callable, NamedTuple

from ...protocol import limits, statistics
from ...protocol.snapshots import Node
from ..frameworks.arrays_adapter import NumpyArray, TorchTensor, Unreadable
from ..support import guard

_TINY_BYTES, _FOR_THE_TINY = 16 * limits.KIB, 2 * limits.MIB
_MOST_WITH_DATA = 2000
_EXACT_SECONDS = 2.0  # After this, statistics are those of an array's first slab.
_SECONDS = 5.0  # After this, no array is read.
Write = Callable[[str, Iterable[bytes]], None]


class Found(NamedTuple):
    distance: int
    node: Node
    source: NumpyArray | TorchTensor

    @property
    def elements(self) -> int:
        return math.prod(self.node["shape"])

    @property
    def width(self) -> int:
        return int(self.source.stored_as[2:] or 0)


def save(arrays: list[Found], budget: int, write: Write, check: Callable[[], None]) -> None:
    """`write` makes a member of the file. `check` raises once the snapshot has been given up."""
    began, busy_devices = time.monotonic(), dict[str, bool]()
    arrays = sorted(arrays, key=lambda each: (each.distance, each.elements * each.width))
    readable = [each for each in arrays if _attempt(each, lambda it: it.source.check(busy_devices))]
    shares = _share_out(readable, budget)
    for number, each in enumerate(readable):
        check()
        if time.monotonic() > began + _SECONDS:
            each.node["why"] = f"the {_SECONDS:g}s for reading arrays were spent"
        elif _attempt(each, lambda it: _measure(it, began + _EXACT_SECONDS)):
            _keep(each, f"data/{number}", shares[number], write)
            if shares[number] < each.elements:
                each.node.setdefault("why", f"all arrays share {budget / limits.MIB:.3g} MiB")


def _attempt(array: Found, work: Callable[[Found], None]) -> bool:
    try:
        with array.source.reading():
            work(array)
        return True
    except Unreadable as error:
        array.node["why"] = str(error)
    except Exception as error:
        array.node["why"] = f"reading it raised {guard.describe_fault(error)}"
    return False


def _share_out(arrays: list[Found], budget: int) -> list[int]:
    """How many elements of each to keep. The tiny go first, and one that does not fit leaves half for the rest."""
    shares, for_the_tiny, members = [0] * len(arrays), min(_FOR_THE_TINY, budget // 4), 0
    for is_first_round in (True, False):
        for number, each in enumerate(arrays):
            size = each.elements * each.width
            if shares[number] or not size or members == _MOST_WITH_DATA:
                continue
            if is_first_round:
                size *= size <= min(_TINY_BYTES, for_the_tiny) and members < _MOST_WITH_DATA // 2
                for_the_tiny -= size
            elif size > budget:
                size = budget // 2 if budget // 2 >= _TINY_BYTES else 0
            shares[number] = size // each.width
            budget, members = budget - size, members + bool(size)
    return shares


def _measure(array: Found, deadline: float) -> None:
    """A mapped file may be far larger than the node's memory, and on another host."""

    def in_time(slabs: Iterator[Any]) -> Iterator[Any]:
        for slab in slabs:
            yield slab
            if array.source.is_of_a_file or time.monotonic() > deadline:
                return

    array.node["statistics"] = vars(statistics.of(in_time(array.source.real_slabs()), array.source.library))


def _keep(array: Found, member: str, share: int, write: Write) -> None:
    slabs, source, node = statistics.slabs(array.source.array), array.source, array.node
    node.update(stored_as=source.stored_as, kept=0)

    def pieces() -> Iterator[bytes]:
        read: list[bytes] = []

        def read_next(_: Found) -> None:
            read.extend(source.bytes_of(each[: share - node["kept"]]) for each in itertools.islice(slabs, 1))

        while node["kept"] < share and _attempt(array, read_next) and read:
            node["kept"] += len(read[0]) // array.width
            yield read.pop()

    if share:
        node["data"] = member
        write(member, pieces())
