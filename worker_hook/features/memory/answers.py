"""Answers what `raydbg memory` asks of a process, and gives the table for a prompt or a snapshot."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from types import FrameType

from ....common.errors import RaydbgError
from ....common.memory import tables
from ....common.memory.report import Report
from ....protocol.features.memory import WATCH, WatchOptions
from ...core.process.handler import Context, Handler
from ...runtime import identity, threads
from . import survey, usage


def _watch(options: WatchOptions, context: Context) -> Report:
    _check_system()
    try:
        with threads.exit_waits():
            if identity.own_id() in options.walked:
                return survey.over_time(options.seconds)
            return usage.watch(os.getpid(), options.seconds)
    except MemoryError:
        raise RaydbgError("it has too little memory left to look at itself") from None


def table(stopped: Sequence[FrameType]) -> str:
    """The memory of this process, in which the thread of these frames waits."""
    _check_system()
    return "\n".join(tables.in_full(survey.at_once(stopped)))


def _check_system() -> None:
    if sys.platform != "linux":
        raise RaydbgError("memory is measured on Linux only")


HANDLERS = [Handler(WATCH, _watch)]
