"""Writes a file by rename, so that a reader never sees a part of it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator


@contextlib.contextmanager
def replacing(path: str, temporary: str | None = None, *, overwrite: bool = True) -> Iterator[str]:
    """Gives a temporary name, at which the block makes a file or a link. That is renamed to `path` after the block.

    If the block raises, `path` stays as it was. Without `overwrite`, the first of several racing writers wins.
    """
    temporary = temporary or f"{path}.{os.urandom(6).hex()}.tmp"
    try:
        yield temporary
        if not overwrite:
            with contextlib.suppress(OSError):  # It exists by now, or this file system has no hard links.
                os.link(temporary, path)
        if overwrite or not os.path.exists(path):
            os.replace(temporary, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
