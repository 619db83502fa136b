"""The notes that launchers leave in RAYDBG_HOME of a rank that a signal has killed."""

from __future__ import annotations

import contextlib
import dataclasses
import os

from ..common.errors import RaydbgError
from ..protocol.codec import build
from ..protocol.features.ended import KilledProcess
from . import home

_FOLDER = "killed"
_MOST_FILES = 100


def save(killed: KilledProcess) -> None:
    home.write(home.path(_FOLDER, f"{killed.noted_at:.3f}-{os.urandom(4).hex()}.json"), dataclasses.asdict(killed))
    for name in _names()[:-_MOST_FILES]:
        home.remove(home.path(_FOLDER, name))


def load() -> list[KilledProcess]:
    found = []
    for name in _names():
        with contextlib.suppress(OSError, RaydbgError):
            found.append(build(KilledProcess, home.read(home.path(_FOLDER, name))))
    return found


def _names() -> list[str]:
    return sorted(name for name in home.names_in(_FOLDER) if name.endswith(".json"))
