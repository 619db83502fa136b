"""Arrays and tensors at the prompt: numpy's where they are whole and numpy is here, and otherwise a stand-in."""

from __future__ import annotations

import functools
import importlib
import math
import operator
import struct
from collections.abc import Iterator
from typing import Any, Callable

from ...protocol import spread, statistics
from ...protocol.snapshots import ELEMENTS
from ...protocol.statistics import Statistics
from .nodes import NO_ROOM, Node, NotSaved
from .stand_ins import Load, StandIn

_MOST_PRINTED = 1000


@functools.cache
def numpy() -> Any:
    """None where it is not installed."""
    try:
        return importlib.import_module("numpy")
    except ImportError:
        return None


class SavedArray(StandIn):
    """The first `kept` elements are there, in row order. A row that is whole comes back as any whole array does."""

    def __init__(self, node: Node, load: Load, read: Callable[[], memoryview], *, is_part: bool = False) -> None:
        super().__init__(node, load)
        self._saved_read, self._saved_is_part = read, is_part
        self.shape, self.dtype, self.device = tuple(node.shape), node.dtype, node.device
        self.ndim, self.size = len(node.shape), math.prod(node.shape)

    @property
    def _saved_is_whole(self) -> bool:
        return self._saved_node.kept == self.size and self._saved_node.stored_as in ELEMENTS

    def _saved_lack(self) -> str:
        node = self._saved_node
        if self._saved_is_whole:
            return "that needs numpy on this machine: pip install numpy. Indexes, tolist() and `info` work without it"
        if not node.kept:
            return f"this {node.name}'s data was not saved: {node.why or NO_ROOM}"
        rows = node.kept // (self.size // self.shape[0])
        part = f"[:{rows}] of its {self.shape[0]:,} rows" if rows else f"the first {node.kept:,} elements"
        return f"this {node.name} was cut, and only {part} were saved: {node.why or NO_ROOM}"

    def _saved_best(self) -> Any:
        """numpy's array if that can be."""
        if not self._saved_is_whole or numpy() is None:
            return self
        node = self._saved_node
        array = numpy().frombuffer(self._saved_read(), node.stored_as).reshape(node.shape)
        if node.type.startswith("numpy."):
            return array
        from .tensor import Tensor

        tensor = array.view(Tensor)
        tensor._saved_node, tensor._saved_load, tensor._saved_is_part = node, self._saved_load, self._saved_is_part
        return tensor

    def _saved_rows(self, start: int, shape: tuple[int, ...]) -> SavedArray:
        """The part of this shape that starts at that row."""
        node, first = self._saved_node, start * math.prod(self.shape[1:])
        size: int = math.prod(shape)
        kept, width = max(0, min(node.kept - first, size)), int(node.stored_as[2:] or 0)
        part = Node("array", node.type, node.why, shape=list(shape), dtype=node.dtype, device=node.device)
        part.stored_as, part.kept = node.stored_as, kept
        if size and not kept:
            self._saved_refuse()
        return SavedArray(
            part, self._saved_load, lambda: self._saved_read()[first * width :][: kept * width], is_part=True
        )

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a 0-d array")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[each] for each in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        first, *rest = key if isinstance(key, tuple) and key else (key,)
        if isinstance(first, slice) and (rows := range(len(self))[first]).step > 0:
            taken = self._saved_rows(rows.start, (rows[-1] + 1 - rows.start if rows else 0, *self.shape[1:]))
            part = taken._saved_best()
            if rows.step == 1 and not rest:
                return part
            return part._saved_refuse() if part is taken else part[(slice(None, None, rows.step), *rest)]
        if isinstance(first, bool) or not hasattr(type(first), "__index__") or getattr(first, "shape", ()) != ():
            self._saved_refuse()
        if not -len(self) <= (index := operator.index(first)) < len(self):
            raise IndexError(f"index {index} is out of bounds for an axis of size {len(self)}")
        row = self._saved_rows(index % len(self), self.shape[1:])
        return row._saved_best()[tuple(rest)] if rest else row._saved_best() if row.shape else row.item()

    def _saved_elements(self) -> list[Any]:
        if not self._saved_is_whole:
            self._saved_refuse()
        each_as = struct.iter_unpack(f"<{ELEMENTS[self._saved_node.stored_as]}", self._saved_read())
        return [each[0] if len(each) == 1 else complex(*each) for each in each_as]

    def tolist(self) -> Any:
        items = self._saved_elements()
        for axis in range(self.ndim - 1, 0, -1):
            size = self.shape[axis]
            items = [items[row * size : (row + 1) * size] for row in range(math.prod(self.shape[:axis]))]
        return items if self.shape else items[0]

    def item(self) -> Any:
        if self.size != 1:
            raise ValueError(f"an array of {self.size:,} elements is not one number")
        return self._saved_elements()[0]

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def numel(self) -> int:
        return self.size

    def _saved_statistics(self) -> Statistics | None:
        if self._saved_node.statistics is not None or not self._saved_is_whole or "c" in self._saved_node.stored_as:
            return self._saved_node.statistics
        items = self._saved_elements()
        finite, nans = list(filter(math.isfinite, items)), sum(map(math.isnan, items))
        extent = (min(finite), max(finite), sum(finite) / len(finite)) if finite else ()
        return Statistics(len(items), nans, len(items) - len(finite) - nans, *extent)

    def _saved_figure(self, name: str) -> Any:
        known = self._saved_statistics()
        if known is None or known.seen < self.size or "c" in self._saved_node.stored_as:
            self._saved_refuse()
        if known.nan:
            return math.nan
        if known.inf or getattr(known, name) is None:
            raise NotSaved(f"its {name} may be infinite; `info` shows that of its finite elements")
        return getattr(known, name)

    def min(self) -> Any:
        return self._saved_figure("min")

    def max(self) -> Any:
        return self._saved_figure("max")

    def mean(self) -> Any:
        return self._saved_figure("mean")

    def __getattr__(self, name: str) -> Any:
        is_method = name[:1] != "_" and name not in (self._saved_node.attributes or ()) and name != "grad"
        return self._saved_refuse() if is_method else super().__getattr__(name)

    def __repr__(self) -> str:
        if self._saved_is_whole and math.prod(each or 1 for each in self.shape) <= _MOST_PRINTED:
            return f"{self._saved_node.name}({self.tolist()}, dtype={self.dtype})"
        return f"<{describe(self)}>"


def scalar(dtype: str, number: Any) -> Any:
    """One of numpy's, which rounds and overflows otherwise than Python's."""
    if numpy() is None:
        return bool(number) if dtype == "bool" else number
    with numpy().errstate(all="ignore"):
        return numpy().dtype(dtype).type(number)


def is_array(value: object) -> bool:
    return isinstance(value, SavedArray) or any(
        each.__module__ == "numpy" and each.__name__ == "ndarray" for each in type(value).__mro__
    )


def describe(array: Any) -> str:
    """The line of `info`, which names the type and the device that it had in the job."""
    node: Node | None = getattr(array, "_saved_node", None)
    text = f"{node.name if node else 'ndarray'} shape={array.shape} dtype={node.dtype if node else array.dtype}"
    if node and not node.type.startswith("numpy."):
        needs_grad = not array._saved_is_part and (node.attributes or {}).get("requires_grad") is True
        text += f" device={node.device}{' requires_grad' * needs_grad}"
    is_cut = isinstance(array, SavedArray) and not array._saved_is_whole
    known, lack = statistics_of(array), f"; {array._saved_lack()}" if is_cut else ""
    if known is None or "complex" in str(array.dtype):
        return text + lack
    return f"{text} {known}{f' in its first {known.seen:,} elements' * (known.seen < array.size)}{lack}"


def npy_header(array: SavedArray) -> bytes:
    """For `save` where there is no numpy."""
    fields = repr({"descr": array._saved_node.stored_as, "fortran_order": False, "shape": array.shape})
    fields += " " * (-(len(fields) + 11) % 64) + "\n"
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(fields)) + fields.encode()


def statistics_of(array: Any) -> Statistics | None:
    if isinstance(array, SavedArray):
        return array._saved_statistics()
    plain = numpy().asarray(array)
    return statistics.of(statistics.slabs(plain), numpy(), with_mean=False) if plain.dtype.kind in "biuf" else None


def spread_of(array: Any) -> list[str]:
    """What `info` adds beneath its line. That needs numpy, and all of the data."""
    if isinstance(array, SavedArray) or (known := statistics_of(array)) is None:
        return []
    return spread.rows(lambda: statistics.slabs(numpy().asarray(array)), array.shape, numpy(), known)
