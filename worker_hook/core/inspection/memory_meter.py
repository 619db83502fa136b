"""Reads a process's memory again and again, to see what grows. This works on any of the user's processes."""

from __future__ import annotations

import _thread
import contextlib
import dataclasses
import os
import time

from ....common.memory.growth import Reading, growth_of
from ....common.memory.report import Device, Growth, SharedMemory
from ...integrations.torch import allocator_adapter
from ...runtime import live_frames, threads
from . import kernel

_SPINNING_SHARE = 0.2  # Of a core.
_PEAK_SLACK = 500_000  # The kernel's count of pages lags by a few for each core.


def sizes_in(text: str) -> dict[str, int]:
    """The lines of a file in /proc that end in kB, as bytes. Those of one name are added up."""
    sizes: dict[str, int] = {}
    for line in text.splitlines():
        if line.endswith(" kB"):
            name, number, _ = line.split()[-3:]
            sizes[name[:-1]] = sizes.get(name[:-1], 0) + 1024 * int(number)
    return sizes


def pages_of(pid: int) -> dict[str, int]:
    """Pss, Private_Dirty and so on. This takes the kernel about 15 ms for each GB. Linux 3 has no rollup."""
    return sizes_in(kernel.read(pid, pid, "smaps_rollup") or kernel.read(pid, pid, "smaps"))


class Meter:
    """Call `read` all through the `seconds`. It takes about `readings` readings, however often it is called."""

    def __init__(self, pid: int, seconds: float, readings: int) -> None:
        self._pid, self._seconds, self._gap = pid, seconds, seconds / readings
        self._is_forked = kernel.is_forked(pid)
        self.has_read_devices = False
        self._held: list[Reading] = []
        self._peaks: list[int] = []
        self._copied: list[Reading] = []
        self._shared: list[Reading] = []
        self._shared_size = 0
        self._devices: dict[str, list[tuple[float, Device]]] = {}
        self._threads: dict[int, tuple[object, float]] = {}  # Each one's place, and its seconds on a core.

    def read(self, *, is_last: bool = False) -> None:
        now = time.monotonic()
        if self._held and now < self._held[-1][0] + self._gap and not is_last:
            return
        status = sizes_in(kernel.read(self._pid, self._pid, "status"))
        if "VmRSS" not in status:
            return
        if self._pid == os.getpid() and allocator_adapter.is_in_use() and self._is_allocator_free(now):
            self.has_read_devices = True
            for device in allocator_adapter.devices():
                self._devices.setdefault(device.name, []).append((now, device))
        self._held.append((now, status["VmRSS"] - status.get("RssFile", 0) + status.get("VmSwap", 0)))
        self._peaks.append(status.get("VmHWM", 0))
        if self._is_forked and (is_last or now >= self._held[0][0] + len(self._copied) * self._seconds / 4):
            pages = pages_of(self._pid)
            self._copied.append((now, pages.get("Private_Dirty", 0) - pages.get("Anonymous", 0)))
        with contextlib.suppress(OSError):
            disk = os.statvfs(f"/proc/{self._pid}/root/dev/shm")
            self._shared_size = disk.f_blocks * disk.f_frsize
            self._shared.append((now, (disk.f_blocks - disk.f_bfree) * disk.f_frsize))

    def growth(self) -> Growth:
        """Of the memory that the kernel cannot drop. Libraries and mapped files are left out."""
        growth = growth_of(self._held)
        growth.is_below_peak = bool(self._peaks) and self._peaks[-1] < self._peaks[0] + _PEAK_SLACK
        return growth

    def copying(self) -> Growth:
        """A copy of a page that was shared with the parent takes new memory, though the process gets no larger."""
        return growth_of(self._copied)

    def shared_memory(self) -> SharedMemory | None:
        if not self._shared_size:
            return None
        return SharedMemory(self._shared_size, int(self._shared[-1][1]), growth_of(self._shared))

    def devices(self) -> list[Device]:
        found = []
        for readings in self._devices.values():
            growth = growth_of([(when, device.allocated) for when, device in readings])
            growth.is_below_peak = readings[-1][1].peak == readings[0][1].peak
            found.append(dataclasses.replace(readings[-1][1], growth=growth))
        return found

    def sees_growth(self) -> bool:
        parts = [self.shared_memory(), *self.devices()]
        growths = [self.growth(), self.copying(), *(part.growth for part in parts if part is not None)]
        return any(growth.is_steady for growth in growths)

    def _is_allocator_free(self, now: float) -> bool:
        """Whether no thread spins in one call. It may be in cudaFree, with the allocator's lock, for as long as a hang.

        To wait for that lock would stop all the job's other threads, since torch keeps the GIL meanwhile.
        """
        places = {ident: (id(frame.f_code), frame.f_lasti) for ident, frame in live_frames.of_each_thread().items()}
        before, self._threads = self._threads, {}
        for ident, place in places.items():
            if (native_id := threads.native_id(ident)) is not None:
                self._threads[ident] = place, kernel.cpu_seconds(self._pid, native_id) or 0.0
        self._threads.pop(_thread.get_ident(), None)
        if not self._held:
            return not self._threads
        enough = _SPINNING_SHARE * (now - self._held[-1][0])
        return not any(
            ident in before and place == before[ident][0] and seconds - before[ident][1] > enough
            for ident, (place, seconds) in self._threads.items()
        )
