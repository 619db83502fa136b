"""Gives the features' periodic work to the resting thread, in a process where one more thread changes nothing."""

from __future__ import annotations

import os
import sys

from ..core.process import waking
from ..runtime import on_import, registry, settings, threads
from ..runtime.fork import PerProcess

_DELAY_SECONDS = 0.5  # A process that ends sooner loads none of the work's code.
_has_begun: PerProcess[list[None]] = PerProcess(list)


def begin(*, is_starting: bool = False) -> None:
    """As Python starts, the work's code is loaded at once, since nothing of the job's can disturb that yet."""
    if sys.platform != "linux" or _has_begun.value:
        return
    _has_begun.value.append(None)
    if is_starting:
        _load_work(_DELAY_SECONDS)
    else:
        waking.keep_thread(None, _load_work, _DELAY_SECONDS)


def begin_beside_threads() -> None:
    """Begin once the process has threads of its own. torch may start its first only with CUDA.

    A thread's start cannot be heard of, so we look again at each import. A forked child is left to its parent.
    """
    pid = os.getpid()

    def look(*_: object) -> None:
        if not _has_begun.value and os.getpid() == pid and (threads.in_the_process() or 0) > threads.count() + 1:
            begin()

    on_import.before_each(look)
    look()


def _load_work(delay: float = 0.0) -> None:
    if settings.saves_snapshots() or settings.notify():
        for feature in registry.features.values():
            if feature.periodic:
                waking.keep_thread(None, registry.load(feature.periodic), delay)
