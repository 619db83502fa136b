"""Shares the budget for data among the arrays, writes their data, and gives statistics to the rest."""

from __future__ import annotations

import _thread
import math
import time

from ....common import limits
from ...integrations.torch import cuda_adapter
from ...runtime import guard, threads
from ...runtime.memory import Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    from ....protocol.features.snapshots import Node
    from ...integrations.arrays_adapter import NumpyArray, TorchTensor

_TINY_BYTES, _FOR_THE_TINY = 16 * limits.KIB, 2 * limits.MIB
_MOST_WITH_DATA = 2000
_SLAB_BYTES = limits.MIB
_SMALL_SLAB = 1 << 14  # Elements. torch starts no threads for so few, and a forked child could hang in those.
_DEVICE_SECONDS, _STUCK_SECONDS, _MOST_STUCK = 4.0, 2.0, 3
_DEVICE_STATISTICS_SECONDS = 2.0
_DEVICE_LEFT_ALONE = "a GPU is read only when you ask, with `raydbg snapshot`, or when the process is ending"
_TOO_MANY = f"a snapshot has the data of at most {_MOST_WITH_DATA:,} arrays"
NOT_REACHED = "the process ended, or ran out of time, before its arrays were written"


class Found:
    def __init__(self, distance: int, node: Node, source: NumpyArray | TorchTensor) -> None:
        self.distance, self.node, self.source = distance, node, source
        self.elements: int = math.prod(node["shape"])
        self.width = int(source.stored_as[2:] or 0)
        self.is_borrowed = False  # Its memory may be a file's, so a read may never come back.
        self.is_stuck = False
        node["why"] = NOT_REACHED

    @property
    def is_on_host(self) -> bool:
        return self.source.device in ("cpu", "meta")


class Saver:
    """Saves the data of arrays. `write` makes a member of the file. With `is_brief`, no thread is started."""

    def __init__(
        self, write: Callable[[str, Iterable[bytes]], None], seconds: float, *, reads_devices: bool, is_brief: bool
    ) -> None:
        self._write, self._seconds = write, seconds
        self._reads_devices, self._is_brief = reads_devices, is_brief
        self._clock = time.thread_time if is_brief else time.monotonic  # A busy node is to keep no less.
        self._deadline = self._clock() + seconds
        self._busy_devices: dict[str, bool] = {}
        self._stuck = 0

    def save(self, arrays: list[Found], budget: int, check: Callable[[], None]) -> list[Found]:
        """Write what fits, and give the readable arrays that did not. `check` raises once the snapshot is given up."""
        for array in arrays:
            del array.node["why"]
        arrays = sorted(arrays, key=lambda array: (array.distance, array.elements * array.width))
        readable = [array for array in arrays if self._is_readable(array, is_checked=not self._is_brief)]
        shares = dict(zip(map(id, readable), _share_out(readable, budget)))
        cut = []
        is_crowded = sum(map(bool, shares.values())) == _MOST_WITH_DATA
        # A device that blocks must not use up the time for the rest.
        for number, array in enumerate(sorted(readable, key=lambda array: not array.is_on_host)):
            check()
            if self._has_time_for(array) and self._is_readable(array, is_checked=self._is_brief):
                self._keep(array, f"data/{number}", shares[id(array)])
                if shares[id(array)] < array.elements and "why" not in array.node:
                    is_one_too_many = is_crowded and not shares[id(array)]
                    array.node["why"] = (
                        _TOO_MANY if is_one_too_many else f"all arrays share {budget / limits.MIB:.3g} MiB"
                    )
                    cut.append(array)
        return cut

    def measure(self, arrays: list[Found], seconds: float, check: Callable[[], None]) -> None:
        """Give each array the statistics of its first elements, and then of all, as far as the time goes."""
        began = self._clock()
        for array in arrays:
            check()
            if self._clock() < began + seconds / 2:
                self._measure(array, _SMALL_SLAB, -math.inf)
        for array in arrays:
            check()
            deadline = began + (seconds if array.is_on_host else max(seconds, _DEVICE_STATISTICS_SECONDS))
            if self._clock() < deadline and array.node.get("statistics", {}).get("seen") != array.elements:
                self._measure(array, _SLAB_BYTES // array.width, deadline)

    def _has_time_for(self, array: Found) -> bool:
        if self._clock() > self._deadline:
            array.node["why"] = f"the {self._seconds:g}s for reading arrays were spent"
            return False
        return True

    def _is_readable(self, array: Found, *, is_checked: bool) -> bool:
        if not self._reads_devices and array.source.device.startswith(("cuda", "mps", "xpu")):
            array.node["why"] = _DEVICE_LEFT_ALONE
            return False
        if is_checked and (problem := self._attempt(array, lambda: array.source.check(self._busy_devices))):
            array.node["why"] = problem
            return False
        return True

    def _attempt(self, array: Found, work: Callable[[], None]) -> str:
        """Run `work`, and give why it failed, if it did. A read that may block gets a thread that can be abandoned."""
        device = array.source.device
        if array.is_stuck or (self._busy_devices.get(device) and not array.is_on_host):
            return f"{device} did not answer, or stayed busy, as in a collective that hangs"
        if array.is_borrowed and self._stuck >= _MOST_STUCK:
            return "other arrays in mapped memory did not answer"
        problems: list[str] = []
        running = _thread.allocate_lock()

        def run() -> None:
            try:
                with array.source.reading():
                    work()
            except Unreadable as error:
                problems.append(str(error))
            except Exception as error:
                if guard.is_the_jobs(error):
                    raise
                problems.append(f"reading it raised {guard.describe_fault(error)}")

        def run_in_background() -> None:
            try:
                cuda_adapter.spare_graph_captures()
                run()
            finally:
                running.release()

        if self._is_brief or (array.is_on_host and not array.is_borrowed):
            run()
            return "".join(problems)
        running.acquire()
        try:
            threads.start(run_in_background)
        except RuntimeError:  # As when Python is ending.
            run_in_background()
        seconds = _STUCK_SECONDS if array.is_on_host else _DEVICE_SECONDS
        if running.acquire(timeout=seconds):
            return "".join(problems)
        array.is_stuck = True
        self._busy_devices[device] = not array.is_on_host
        if array.is_on_host:
            self._stuck += 1
            self._deadline += seconds
        return f"{'its memory' if array.is_on_host else device} did not answer within {seconds:g}s"

    def _slabs(self, array: Found, size: int, convert: Callable[[Any], Any], problems: list[str]) -> Iterator[Any]:
        """The array's slabs, converted. They end early if one cannot be read."""
        slabs = array.source.slabs(size)
        read = []

        def read_next() -> None:
            if (slab := next(slabs, None)) is not None:
                read.append(convert(slab))

        while not (problem := self._attempt(array, read_next)) and read:
            yield read.pop()
        if problem:
            problems.append(problem)

    def _measure(self, array: Found, size: int, deadline: float) -> None:
        from ....common import statistics

        def in_time() -> Iterator[Any]:
            for slab in self._slabs(array, size, array.source.real, []):
                yield slab
                if self._clock() > deadline:
                    return

        with array.source.reading():
            found = statistics.of(in_time(), array.source.library)
        if found.seen > array.node.get("statistics", {}).get("seen", 0):
            array.node["statistics"] = vars(found)

    def _keep(self, array: Found, member: str, share: int) -> None:
        source, node = array.source, array.node
        node.update(stored_as=source.stored_as, kept=0)
        problems: list[str] = []

        def pieces() -> Iterator[bytes]:
            # Of a mapped file, only the first pages may be in memory.
            size = _SMALL_SLAB if self._is_brief or array.is_borrowed else _SLAB_BYTES // array.width
            for data in self._slabs(array, size, lambda slab: source.bytes_of(slab[: share - node["kept"]]), problems):
                node["kept"] += len(data) // array.width
                yield data
                if node["kept"] == share or not (self._is_brief or self._has_time_for(array)):
                    return

        if share:
            node["data"] = member
            self._write(member, pieces())
        if problems:
            node["why"] = problems[0]


def _share_out(arrays: list[Found], budget: int) -> list[int]:
    """How many elements of each array to keep. Tiny ones go first, and one too large leaves half for the rest."""
    shares = [0] * len(arrays)
    for_the_tiny = min(_FOR_THE_TINY, budget // 4)
    members = 0
    for is_first_round in (True, False):
        for number, array in enumerate(arrays):
            size = array.elements * array.width
            if shares[number] or not size or members == _MOST_WITH_DATA:
                continue
            if is_first_round:
                if size > min(_TINY_BYTES, for_the_tiny) or members >= _MOST_WITH_DATA // 2:
                    continue
                for_the_tiny -= size
            elif size > budget:
                size = budget // 2 if budget // 2 >= _TINY_BYTES else 0
            shares[number] = size // array.width
            budget -= size
            if size:
                members += 1
    return shares
