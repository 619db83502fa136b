"""Times the garbage collector from inside the process."""

from __future__ import annotations

import gc
import time
from functools import partial
from itertools import repeat, starmap


class CollectorClock:
    """Use it in a `with` block, and then read `seconds`.

    The callback is made of C functions alone. In Python code, one of the job's signal handlers could run, and the
    collector would swallow what it raises.
    """

    def __init__(self) -> None:
        self._starts: list[float] = []
        self._stops: list[float] = []
        recorder = type("Recorder", (), {"start": _noting(self._starts), "stop": _noting(self._stops)})
        self._callback = partial(getattr, recorder())  # The collector calls it with "start" or "stop", and a dict.

    def __enter__(self) -> CollectorClock:
        gc.callbacks.append(self._callback)
        return self

    def __exit__(self, *_: object) -> None:
        if self._callback in gc.callbacks:
            gc.callbacks.remove(self._callback)

    @property
    def seconds(self) -> float:
        stops = [stop for stop in self._stops if self._starts and stop >= self._starts[0]]
        return sum(stop - start for start, stop in zip(self._starts, stops))


def _noting(times: list[float]) -> property:
    """A property that adds the time to the list whenever it is read."""
    return property(partial(next, map(times.append, starmap(time.monotonic, repeat(())))))
