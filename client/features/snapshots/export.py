"""`save`: copies a value out of a snapshot, into the same files as from a live pause."""

from __future__ import annotations

import pickle
from typing import Any

from ....common.errors import RaydbgError
from ....protocol import messages as m
from ....protocol.codec import Chunk
from ...core.sessions.download import Download
from . import arrays
from .containers import SavedFrozenSet, SavedSet
from .stand_ins import NotSaved, is_a
from .tensors import is_dtensor
from .values import Values


class _Sink:
    def __init__(self, download: Download) -> None:
        self._download = download

    def write(self, data: Any) -> None:
        if failure := self._download.take(Chunk(data)):
            raise RaydbgError(failure.text.strip("* \n"))


class _Pickler(pickle.Pickler):
    """Pickles saved values. The job's classes are not here, so a container's subclass is written as its base."""

    values: Values

    def reducer_override(self, value: Any) -> Any:
        if is_a(value, (SavedSet, SavedFrozenSet)):
            return value.__class__, (list(value),)
        if self.values.classes.node_of(type(value)) is None:
            return NotImplemented
        if (node := self.values.node_for(value)) is None or node.kind == "object":
            raise NotSaved(f"a file cannot hold a {type(value).__name__} without its class; save $saved(...) of it")
        data = self.values.data_of(value)
        return type(data), (data,)


def save(value: Any, values: Values, download: Download) -> list[m.Output]:
    """Write the value to the download. Raises NotSaved if any of it was cut, or if it needs a class of the job's."""
    sink = _Sink(download)
    part = ""
    if is_dtensor(value):
        part = f"{value._saved_node.shard.name} of {tuple(value._saved_node.shape)}"
        value = value._local_tensor
    is_array = arrays.is_array(value)
    if is_array:
        if (numbers := arrays.numbers_of(value)) is None:
            value._saved_refuse()
        values.libraries.numpy().lib.format.write_array(sink, numbers, allow_pickle=False)
    else:
        pickler = _Pickler(sink, protocol=4)
        pickler.values = values
        pickler.dump(value)
    output = download.take(m.Download("npy" if is_array else "pickle", done=True, part=part))
    return [output] if output else []
