"""The file of the lines that were typed at prompts."""

from __future__ import annotations

import contextlib
import os

from prompt_toolkit.history import FileHistory, History, InMemoryHistory

from ....storage import home


class _PrivateHistory(FileHistory):
    def store_string(self, string: str) -> None:
        with contextlib.suppress(OSError):  # A full disk must not end the session.
            super().store_string(string)


def load() -> History:
    file = home.path("history")
    try:
        os.close(home.open_private(file, os.O_CREAT | os.O_WRONLY))
        os.chmod(file, 0o600)
    except OSError:
        return InMemoryHistory()
    return _PrivateHistory(file)
