"""`save`: streams a value to the client, a piece at a time, with no second copy of an array."""

from __future__ import annotations

import pickle
import sys
from typing import Any, Callable

from ....common import limits
from ....common.errors import RaydbgError
from ....protocol.codec import Chunk, Message
from ....protocol.messages import Download
from ...integrations import arrays_adapter
from ...integrations.torch import shards_adapter
from .summary import is_instance

_PIECE = limits.PIECE_BYTES - 1  # With its marker, a chunk fills one frame.


class _Sink:
    def __init__(self, send: Callable[[Message], None]) -> None:
        self._send = send

    def write(self, data: Any) -> int:
        view = data.raw() if isinstance(data, pickle.PickleBuffer) else memoryview(data).cast("B")
        for start in range(0, len(view), _PIECE):
            self._send(Chunk(view[start : start + _PIECE]))
        return len(view)


def send(value: Any, send: Callable[[Message], None]) -> None:
    part = ""
    if shards_adapter.is_dtensor(value):  # Gathering it would be a collective.
        value, part = value._local_tensor, f"{shards_adapter.describe(value).name} of {tuple(value.shape)}"
    if (why := arrays_adapter.why_unreadable(value)) is not None:
        raise RaydbgError(f"it cannot be read: {why}")
    if is_instance(value, "torch", "Tensor") and "numpy" in sys.modules:
        value = value.detach().cpu()
        value = (value.float() if "bfloat" in str(value.dtype) or "float8" in str(value.dtype) else value).numpy()
    if (
        type(value).__name__ in ("ndarray", "memmap")
        and is_instance(value, "numpy", "ndarray")
        and not value.dtype.hasobject
    ):
        kind = "npy"
        send(Download(kind, value.nbytes))
        sys.modules["numpy"].lib.format.write_array(_Sink(send), value, allow_pickle=False)
    else:
        kind = "pickle"
        send(Download(kind))
        pickle.dump(value, _Sink(send), protocol=5)
    send(Download(kind, done=True, part=part))
