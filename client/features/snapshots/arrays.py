"""numpy's arrays and scalars: real ones where all was saved, and otherwise a stand-in with the first rows."""

from __future__ import annotations

import dataclasses
import math
import operator
import re
import sys
from collections.abc import Iterator
from typing import Any

from ....protocol.features.snapshots import ELEMENTS
from .nodes import NO_ROOM, Node
from .stand_ins import SAVED_HINT, Loader, NotSaved, StandIn, is_a

WIDEST_SPAN = 1 << 30  # Bytes. The gaps in a strided array are never touched, so they take no memory.
_PLAIN = ("numpy.ndarray", "numpy.memmap", "torch.Tensor", "torch.nn.parameter.Parameter")
_NUMBERS = r"bool_?|u?int(8|16|32|64)|float(16|32|64)|complex(64|128)"
_DTYPES = rf"{_NUMBERS}|object|>[iufc]\d+|[<>|][US]\d{{1,7}}|(datetime|timedelta)64(\[\w+\])?"
_MOST_TEXT_BYTES = 256 << 20


class SavedArray(StandIn):
    """A stand-in for an array whose first `kept` elements were saved, in row order.

    `first` is the index at which those elements start in the data of the node `whole`.
    """

    def __init__(self, node: Node, values: Loader, whole: Node | None = None, first: int = 0) -> None:
        super().__init__(node, values)
        self._saved_whole, self._saved_first = whole or node, first
        self._saved_head: Any = None

    @property
    def _saved_is_whole(self) -> bool:
        node = self._saved_node
        return node.kept == node.size and node.stored_as in ELEMENTS

    @property
    def _saved_rows(self) -> int:
        """The number of complete rows that were saved."""
        node = self._saved_node
        return node.kept // max(math.prod(node.shape[1:]), 1) if node.shape else 0

    def _saved_check(self) -> Node:
        """The array's node. Raises NotSaved for a subclass, which may change any operation."""
        if self._saved_node.type not in _PLAIN:
            raise NotSaved(f"that needs the code of {self._saved_node.name}; {SAVED_HINT}")
        return self._saved_node

    def _saved_lack(self) -> str:
        node, rows = self._saved_node, self._saved_rows
        if self._saved_is_whole:
            return f"that needs the code of {node.name}; {SAVED_HINT}"
        if not node.kept:
            return f"this {node.name}'s data was not saved: {node.why or NO_ROOM}"
        part = f"[:{rows}] of its {node.shape[0]:,} rows" if rows else f"the first {node.kept:,} elements"
        return f"this {node.name} was cut, and only {part} were saved: {node.why or NO_ROOM}"

    def _saved_description(self) -> str:
        node = self._saved_node
        return f"<{node.name} shape={tuple(node.shape)} dtype={node.dtype}; {self._saved_lack()}>"

    def _saved_elements(self) -> Any:
        """The elements that were saved, as a flat array."""
        numpy, node = self._saved_values.libraries.numpy(), self._saved_node
        data = numpy.frombuffer(self._saved_values.nodes.data_of(self._saved_whole), node.stored_as or "|u1")
        return data[self._saved_first :][: node.kept]

    def _saved_data(self) -> Any:
        node, rows = self._saved_node, self._saved_rows
        if self._saved_is_whole:
            return self._saved_elements().reshape(node.shape).copy()
        if not node.kept:
            self._saved_refuse()
        shape = [rows, *node.shape[1:]] if rows else [node.kept]
        return self._saved_elements()[: math.prod(shape)].reshape(shape).copy()

    def _saved_rebuilt(self) -> Any:
        """A real array if one can be rebuilt, or else this stand-in."""
        node, values = self._saved_node, self._saved_values
        if not (self._saved_is_whole and node.type in _PLAIN and re.fullmatch(_DTYPES, node.dtype)):
            return self
        numpy = values.libraries.numpy()
        array = laid_out(self._saved_elements().astype(node.dtype).reshape(node.shape), node.strides, values)
        return values.remember(array.view(numpy.memmap) if node.name == "memmap" else array, node)

    def _saved_part(self, first: int, **changes: Any) -> Any:
        node = dataclasses.replace(self._saved_node, statistics=None, attributes=None, **changes)
        return type(self)(node, self._saved_values, self._saved_whole, self._saved_first + first)._saved_rebuilt()

    @property
    def shape(self) -> Any:
        return tuple(self._saved_check().shape)

    @property
    def ndim(self) -> int:
        return len(self._saved_check().shape)

    @property
    def size(self) -> Any:
        return self._saved_check().size

    @property
    def dtype(self) -> Any:
        return dtype_of(self._saved_check().dtype, self._saved_values) or self._saved_refuse()

    def __len__(self) -> int:
        return self._saved_check().shape[0] if self._saved_node.shape else self._saved_refuse()

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        """Index the array. Refuses unless the first index lies within the rows that were saved."""
        first, *rest = key if type(key) is tuple and key else (key,)
        node, rows, length = self._saved_check(), self._saved_rows, len(self)
        if type(first) is slice:
            wanted = range(length)[first]
            if wanted.step > 0 and (not wanted or wanted[-1] < rows):
                return self._saved_first_rows()[(slice(wanted.start, max(wanted.stop, 0), wanted.step), *rest)]
        is_number = type(first) is int or type(first).__name__.startswith(("int", "uint"))
        if not is_number:
            self._saved_refuse()
        index = operator.index(first)
        if not -length <= index < length:
            self._saved_refuse()
        if index % length < rows:
            return self._saved_first_rows()[(index % length, *rest) if rest else index % length]
        start = rows * math.prod(node.shape[1:])
        if index % length > rows or start == node.kept or any(type(part) not in (int, slice) for part in rest):
            self._saved_refuse()
        of_row = {"shape": node.shape[1:], "kept": node.kept - start, "strides": node.strides and node.strides[1:]}
        row = self._saved_part(start, **of_row, **self._saved_facts_of_a_row())
        return row[tuple(rest)] if rest else row

    def _saved_facts_of_a_row(self) -> dict[str, Any]:
        return {}

    def _saved_first_rows(self) -> Any:
        if self._saved_head is None:
            shape = [self._saved_rows, *self._saved_node.shape[1:]]
            self._saved_head = self._saved_part(0, shape=shape, kept=math.prod(shape))
        return self._saved_head if self._saved_node.stored_as else self._saved_refuse()


class SavedObjectArray(SavedArray):
    """A stand-in for a numpy array of strings, dates or objects. Its rows are the items of its node."""

    @property
    def _saved_rows(self) -> int:
        return len(self._saved_node.items or ()) - self._saved_node.tail

    def _saved_lack(self) -> str:
        node = self._saved_node
        if self._saved_rows == node.length:
            return f"this array of {node.dtype} cannot be rebuilt here; {SAVED_HINT}"
        return f"this array was cut, and only [:{self._saved_rows}] of its {node.length:,} rows were saved"

    def _saved_data(self) -> Any:
        return [self._saved_values(item) for item in (self._saved_node.items or ())[: self._saved_rows]]

    def _saved_rebuilt(self) -> Any:
        try:
            return self._saved_first_rows() if self._saved_rows == self._saved_node.length else self
        except NotSaved:
            return self

    def _saved_first_rows(self) -> Any:
        node, values = self._saved_check(), self._saved_values
        dtype, shape = dtype_of(node.dtype, values), [self._saved_rows, *node.shape[1:]]
        rows = self._saved_data()
        are_real = not any(is_a(row, StandIn) for row in rows) or (node.dtype == "object" and len(shape) == 1)
        if dtype is None or not are_real or math.prod(shape) * dtype.itemsize > _MOST_TEXT_BYTES:
            self._saved_refuse()
        strides = node.strides or []
        is_transposed = len(strides) > 1 and abs(strides[0]) < abs(strides[-1])
        array = values.libraries.numpy().empty(shape, dtype, "F" if is_transposed else "C")
        for index, row in enumerate(rows):
            array[index] = row
        is_compact = node.strides == list(array.strides)
        values.lacks_strides |= not is_compact
        return array


def rebuilt(node: Node, values: Loader) -> Any:
    stand_in = (SavedObjectArray if node.kind == "list" else SavedArray)(node, values)
    values.libraries.numpy()  # Notes a release of numpy that differs from the job's, also for an array that was cut.
    return stand_in._saved_rebuilt()


def scalar(node: Node, values: Loader) -> list[Any]:
    """A list with the numpy scalar or dtype that the node describes. Empty for any other node."""
    if not node.type.startswith("numpy.") or node.text is None:
        return []
    numpy = values.libraries.numpy()
    if re.fullmatch(_NUMBERS, node.name):
        number: complex
        if node.kind == "int":
            number = int(node.text, 16)
        elif node.kind == "complex":
            number = complex(node.text)
        else:
            number = float(node.text)
        with numpy.errstate(all="ignore"):
            return [numpy.dtype(node.name.rstrip("_")).type(number)]
    if node.name in ("str_", "bytes_") and len(node.text) == node.length:
        return [numpy.str_(node.text) if node.name == "str_" else numpy.bytes_(node.text.encode("latin-1"))]
    if time := re.fullmatch(r"(?:np|numpy)\.(datetime64|timedelta64)\('?([^',]*)'?(?:, ?'(\w+)')?\)", node.text):
        amount = time[2] if time[1] == "datetime64" or time[2] == "NaT" else int(time[2])
        return [getattr(numpy, time[1])(amount, *filter(None, [time[3]]))]
    dtype = dtype_of(node.string or "", values) if node.text.startswith("dtype(") else None
    return [] if dtype is None else [dtype]


def dtype_of(text: str, values: Loader) -> Any:
    """The numpy dtype with this name. None for a dtype that is not rebuilt here, such as a record's."""
    return values.libraries.numpy().dtype(text) if re.fullmatch(_DTYPES, text) else None


def laid_out(array: Any, strides: list[int] | None, values: Loader) -> Any:
    """A copy with the job's strides, on which the order of a sum and the success of a `view` depend."""
    extents = [(size - 1) * step for size, step in zip(array.shape, strides or ())] if array.size else []
    if strides is None or (span := sum(map(abs, extents)) + array.itemsize) > WIDEST_SPAN:
        values.lacks_strides |= array.ndim > 0
        return array
    numpy = values.libraries.numpy()
    start = -sum(min(extent, 0) for extent in extents)
    copy = numpy.ndarray(array.shape, array.dtype, numpy.zeros(span, "u1"), start, strides)
    copy[...] = array
    return copy


def is_array(value: object) -> bool:
    """Whether the value is an array of numbers: numpy's, torch's, or a stand-in."""
    if is_a(value, getattr(sys.modules.get("numpy"), "ndarray", ())):
        return value.dtype.kind in "biufc"  # type: ignore[attr-defined]
    is_saved = is_a(value, SavedArray) and not is_a(value, SavedObjectArray)
    return is_saved or is_a(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def numbers_of(array: Any) -> Any:
    """The data as a numpy array, or None if any was cut. bfloat16 and float8 are widened to float32."""
    if is_a(array, SavedArray):
        return array._saved_elements().reshape(array._saved_node.shape) if array._saved_is_whole else None
    if is_a(array, getattr(sys.modules.get("numpy"), "ndarray", ())):
        return array
    with sys.modules["torch"]._C.DisableTorchFunction():
        is_foreign = "bfloat" in str(array.dtype) or "float8" in str(array.dtype)
        return (array.detach().float() if is_foreign else array.detach().resolve_conj()).numpy()
