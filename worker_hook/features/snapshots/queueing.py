"""Chooses, with no lock, the few processes that save a failure which many of them have.

Each publishes the name that its file will have, which starts with the time of its failure, and then counts the earlier
names. So the earliest always saves. A later one may too, if it has looked too soon; `prune` removes what it leaves.
"""

from __future__ import annotations

import os
import time
from typing import Callable

from ....protocol.features import snapshots
from ....storage import snapshot_folder
from ....storage.snapshot_folder import PART, Name
from ...integrations.ray import adapter

_WAIT_SECONDS = 10.0
_WRITING, _FINISHED = "writing", "finished"


class FolderQueue:
    """A queue in a folder. The names are those of the files themselves, whole or not."""

    def __init__(self, folder: str, name: Name, since: str) -> None:
        self._folder, self._name, self._since = folder, name, since

    def earlier(self) -> list[Name]:
        return sorted({name for name in self._names() if self._since <= name.stamp and name < self._name})

    def is_full(self) -> bool:
        return len(self.earlier()) >= snapshots.KEPT_OF_A_KIND

    def join(self) -> None:
        """Nothing to do: the caller has made the empty file."""

    def leave(self) -> None:
        """Nothing to do: the caller has renamed or removed the file."""

    def wait_for(self, earliest: Name, check: Callable[[], None]) -> None:
        """Wait for the earliest file. Once a process has ended, its launcher or driver ends the others at once."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while self._is_being_written(earliest) and time.monotonic() < deadline:
            check()
            time.sleep(0.05)

    def _names(self) -> list[Name]:
        return [name for name, _ in snapshot_folder.automatic_in(self._folder, self._name.kind)]

    def _is_being_written(self, name: Name) -> bool:
        try:
            return time.time() - os.stat(os.path.join(self._folder, f"{name}{PART}")).st_mtime < _WAIT_SECONDS
        except OSError:
            return False


class RayQueue(FolderQueue):
    """A queue in Ray's key-value store, since the nodes may share no folder."""

    def join(self) -> None:
        adapter.kv_put(self._key(self._name), f"{_WRITING} {time.time()}")

    def leave(self) -> None:
        adapter.kv_put(self._key(self._name), _FINISHED)

    def _names(self) -> list[Name]:
        keys = adapter.kv_keys(self._key(""))
        return list(filter(None, (Name.of_automatic(key.rpartition(":")[2]) for key in keys)))

    def _is_being_written(self, name: Name) -> bool:
        state, _, since = (adapter.kv_get(self._key(name)) or "").partition(" ")
        return state == _WRITING and time.time() - float(since) < _WAIT_SECONDS

    def _key(self, name: Name | str) -> str:
        return f"snapshot:{self._name.kind}:{name}"
