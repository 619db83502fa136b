"""Lets one of a job's processes claim a piece of work, such as an alert, so that the others leave it.

A claim is a name with a short text. It is a symbolic link in RAYDBG_HOME, which even on NFS only one process can make,
and which has its text from the start. On Ray, whose nodes may share no home, it is a key in Ray's store.
"""

from __future__ import annotations

import os
from _blake2 import blake2b

from ...storage import home
from ...storage.atomic import replacing
from ..integrations.ray import adapter

_FOLDER = "claims"
_KEPT_SECONDS = 2 * 86400.0


class Claims:
    """The claims of all processes that give an equal `scope`. The methods may block, and raise OSError."""

    def __init__(self, *scope: object) -> None:
        self._prefix = blake2b(ascii(scope).encode(), digest_size=8).hexdigest()

    def read(self, name: str) -> str:
        """Empty if nobody has claimed it."""
        try:
            return os.readlink(self._path(name))
        except (FileNotFoundError, NotADirectoryError):
            return ""

    def take(self, name: str, text: str) -> bool:
        """False if another process was first."""
        home.make_folder(home.path(_FOLDER))
        try:
            os.symlink(text, self._path(name))
        except FileExistsError:
            return False
        home.remove_older(home.path(_FOLDER), _KEPT_SECONDS)
        return True

    def replace(self, name: str, text: str) -> None:
        with replacing(self._path(name)) as temporary:
            os.symlink(text, temporary)

    def _path(self, name: str) -> str:
        return home.path(_FOLDER, f"{self._prefix}-{name}")


class _RayClaims(Claims):
    def read(self, name: str) -> str:
        return adapter.kv_get(self._key(name)) or ""

    def take(self, name: str, text: str) -> bool:
        return not adapter.kv_put(self._key(name), text, overwrite=False)

    def replace(self, name: str, text: str) -> None:
        adapter.kv_put(self._key(name), text)

    def _key(self, name: str) -> str:
        return f"{_FOLDER}:{self._prefix}-{name}"


def in_job(*scope: object) -> Claims:
    """The claims, in the place that most of this job's processes can reach."""
    return _RayClaims(*scope) if adapter.gcs_address() else Claims(*scope)
