"""`save`: copies a value out of a snapshot, into the same files as from a live pause."""

from __future__ import annotations

import pickle
from typing import Any

from ...protocol import messages as m
from ...protocol.codec import Chunk
from ...protocol.errors import RaydbgError
from ..sessions.download import Download
from . import arrays


class _Sink:
    def __init__(self, download: Download) -> None:
        self._download = download

    def write(self, data: Any) -> None:
        if failure := self._download.take(Chunk(data)):
            raise RaydbgError(failure.text.strip("* \n"))


def save(value: Any, download: Download) -> m.Output | None:
    """Raises NotSaved if any of it was cut, or is an object whose class is not here."""
    sink, kind = _Sink(download), "npy" if arrays.is_array(value) else "pickle"
    if isinstance(value, arrays.SavedArray):
        if not value._saved_is_whole:
            value._saved_refuse()
        sink.write(arrays.npy_header(value))
        sink.write(value._saved_read())
    elif kind == "npy":
        arrays.numpy().lib.format.write_array(sink, arrays.numpy().asarray(value), allow_pickle=False)
    else:
        pickle.dump(value, sink, protocol=4)
    return download.take(m.Download(kind, done=True))
