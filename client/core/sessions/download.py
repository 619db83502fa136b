"""Receives the answer to `save`. The bytes are written to a file and never loaded."""

from __future__ import annotations

import os
import re
from typing import IO

from ....common.errors import BadInput
from ....protocol import messages as m
from ....protocol.codec import Chunk
from ....storage import home


class Download:
    """One transfer. The file appears only once it is whole, so a failed transfer loses nothing."""

    def __init__(self, argument: str) -> None:
        found = re.fullmatch(r"""(.*\S)\s+(?:"([^"]+)"|'([^']+)'|([^\s"']+))""", argument.strip())
        if not found:
            raise BadInput("Usage: save EXPR FILE (quote a FILE that has spaces)")
        self.expression = found[1]
        self.file = os.path.expanduser(found[2] or found[3] or found[4])
        self.size: int | None = None
        self.received = 0
        if os.path.lexists(self.file):
            raise BadInput(f"{self.file} exists; name another file")
        self._scratch = f"{self.file}.{os.getpid()}.part"
        try:
            self._out: IO[bytes] = open(self._scratch, "xb")  # noqa: SIM115
        except OSError as error:
            raise BadInput(f"cannot write {self.file} ({error.strerror}); name another file") from None

    def take(self, message: Chunk | m.Download) -> m.Output | None:
        """What to tell the user, once there is nothing more to take."""
        try:
            if isinstance(message, Chunk):
                self.received += self._out.write(message.data)
            elif not message.done:
                self.size = message.size
            else:
                self._out.close()
                os.replace(self._scratch, self.file)
                reader = "numpy.load" if message.format == "npy" else "pickle.load, if you trust the job"
                part = f"It holds only {message.part}.\n" if message.part else ""
                return m.Output(f"Saved {self.received:,} bytes to {self.file}; read it with {reader}\n{part}")
        except OSError as error:
            self.discard()
            return m.Output(f"*** cannot write {self.file} ({error.strerror})\n", "error")
        return None

    def discard(self) -> None:
        try:
            self._out.close()
        except OSError:
            pass
        finally:
            home.remove(self._scratch)
