"""Works out the fingerprints and sums of tensors, each on its own device."""

from __future__ import annotations

import math
import zlib
from _blake2 import blake2b
from typing import Any

from ....common import statistics
from ....common.text import clip
from ....protocol.features.diff import MOST_BLOCKS, ElementRange, Leaf, Sums
from ...integrations.arrays_adapter import NumpyArray, TorchTensor, Unreadable, array_of
from ...integrations.torch import shards_adapter
from ...runtime import job

_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_GOLDEN = 0.6180339887498949
_MIXERS = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D


def digest(*parts: object) -> str:
    return blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


class Reader:
    def __init__(self) -> None:
        self._busy_devices: dict[str, bool] = {}
        self._weights: dict[str, Any] = {}  # By device.

    def leaf(self, name: str, value: Any) -> Leaf:
        if type(value) in (*_PLAIN, job.peek("torch", "dtype")):
            text = hex(value) if type(value) is int and value.bit_length() > 1000 else repr(value)
            return Leaf(name, type(value).__name__, digest(text), text=clip(text, 40))
        if isinstance(value, job.peek("numpy", "generic") or ()):
            value = job.load("numpy").asarray(value)
        shard, local = shards_adapter.split(value)
        if (array := array_of(local)) is None:
            return Leaf(name, "", why_unread="no tensor, array, number or text")
        leaf = Leaf(name, f"{array.dtype.removeprefix('torch.')} {array.shape}", shard=shard)
        try:
            with array.reading():
                self._check(array)
                leaf.size, leaf.digest = math.prod(array.shape or ()), self._digest_of(array)
                leaf.text = repr(next(array.slabs()).item()) if leaf.size == 1 else ""
        except Unreadable as error:
            leaf.why_unread = str(error)
        return leaf

    def sums(self, value: Any, element_range: ElementRange) -> Sums:
        """The block sums and the statistics of a range of the tensor's elements. Raises Unreadable."""
        if (array := array_of(shards_adapter.split(value)[1])) is None:
            raise Unreadable("it is no longer a tensor")
        library, block = array.library, element_range.block
        sums = [0.0] * MOST_BLOCKS
        position = -element_range.start
        with array.reading():
            self._check(array)
            for slab in map(array.real, array.slabs(on_host=False)):
                begin, end = max(0, -position), min(len(slab), block * MOST_BLOCKS - position)
                if begin < end:
                    piece = library.nan_to_num(
                        library.asarray(slab[begin:end], dtype=library.float64), nan=0, posinf=0, neginf=0
                    )
                    if block > 1:  # With weights from 1 to 2, differences do not cancel out.
                        device = {"device": piece.device} if isinstance(array, TorchTensor) else {}
                        places = library.arange(position + begin, position + end, dtype=library.float64, **device)
                        piece = piece * (1 + places * _GOLDEN % 1)
                    _add_blocks(sums, piece, position + begin, block)
                position += len(slab)
            overall = statistics.of(map(array.real, array.slabs(on_host=False)), library)
        return Sums(overall, [total if math.isfinite(total) else 0.0 for total in sums[: math.ceil(position / block)]])

    def _check(self, array: NumpyArray | TorchTensor) -> None:
        if isinstance(array, NumpyArray) and not array.has_numbers:
            raise Unreadable("it holds no numbers")
        array.check(self._busy_devices)

    def _digest_of(self, array: NumpyArray | TorchTensor) -> str:
        if isinstance(array, NumpyArray):
            return digest([zlib.crc32(array.bytes_of(slab)) for slab in array.slabs()])
        torch, totals = array.library, []
        for slab in array.slabs(on_host=False):
            slab = slab.contiguous().as_strided(slab.shape, (1,))
            bits = slab.view({1: torch.uint8, 2: torch.int16}.get(slab.element_size(), torch.int32)).long()
            totals.append(bits.mul_(self._weights_on(array, len(bits))).sum())  # It wraps around, on any device alike.
        return digest(torch.stack(totals).tolist() if totals else [])

    def _weights_on(self, array: TorchTensor, length: int) -> Any:
        """Weights for the digest: odd numbers with no pattern. Drawing them would change the job's random state."""
        if len(self._weights.get(array.device, ())) < length:
            weights = array.library.arange(1, length + 1, device=array.device)
            for mixer in _MIXERS:
                weights = weights * mixer
                weights ^= weights >> 29
            self._weights[array.device] = weights | 1
        return self._weights[array.device][:length]


def _add_blocks(sums: list[float], piece: Any, offset: int, block: int) -> None:
    """Add a piece to the sums of the blocks that it overlaps. It begins `offset` elements into the range."""
    head = min(-offset % block, len(piece))
    whole = (len(piece) - head) // block * block
    totals = [float(piece[:head].sum())] if head else []
    totals += piece[head : head + whole].reshape(-1, block).sum(1).tolist()
    if head + whole < len(piece):
        totals.append(float(piece[head + whole :].sum()))
    for index, total in enumerate(totals, offset // block):
        sums[index] += total
