"""What `info`, `whatis`, Tab and an editor's panes show of a saved value. None of it imports torch or pandas."""

from __future__ import annotations

import collections
import functools
import inspect
import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from ....common import histogram, nested, parameter_table, statistics
from ....common.parameter_table import Parameter
from ....common.shards import Shard
from ....common.statistics import Statistics
from . import arrays, tables
from .containers import SavedItems
from .known_methods import Modules
from .nodes import Node
from .stand_ins import NotSaved, StandIn, brief, is_a
from .tensors import is_dtensor
from .values import Values

Parts = Iterable[tuple[str, Any]]
_CONTAINERS = (list, tuple, set, frozenset, collections.deque)


class Summary:
    def __init__(self, values: Values) -> None:
        self._values = values

    def describe(self, value: Any, *, with_bars: bool = True) -> str:
        try:
            if self._node(value).roles is not None:
                return self._table_of(value)
            return "\n".join([nested.describe(value, self._look), *self._histogram_of(value, with_bars)])
        except NotSaved as error:
            return f"{self.type_of(value)}: {error}"

    def first_line(self, value: Any) -> str:
        try:
            return self._look(value)[0]
        except NotSaved as error:
            return f"{self.type_of(value)}: {error}"

    def bins_of(self, value: Any) -> list[tuple[str, int]]:
        """An array's histogram. Empty for any other value, and unless all of the data was saved."""
        if (known := self.statistics_of(value)) is None or (numbers := self.numbers_of(value)) is None:
            return []
        return histogram.bins(functools.partial(statistics.slabs, numbers), self._values.libraries.numpy(), known)

    def numbers_of(self, array: Any) -> Any:
        """The elements as numpy's array, or of a sharded tensor this rank's. None unless all were saved."""
        return arrays.numbers_of(self._local(array)[0])

    def type_of(self, value: Any) -> str:
        """The name of the class that the value had in the job."""
        if (node := self._values.node_for(value)) is not None:
            return node.type or node.kind
        if type(value).__name__ == "SavedSize":
            return "torch.Size"
        kind = value.__class__ if type(value).__name__.startswith("Saved") else type(value)
        return f"{kind.__module__}.{kind.__name__}".removeprefix("builtins.")

    def is_tensor_or_array(self, value: Any) -> bool:
        return arrays.is_array(value) or is_dtensor(value)

    def items_of(self, value: Any) -> Iterator[tuple[Any, Any]]:
        """A container's saved items, each with its key or its index."""
        node = self._node(value)
        if is_a(value, SavedItems) and node.text is None:
            yield from value._saved_pairs()
        elif is_a(value, (dict, *_CONTAINERS, arrays.SavedObjectArray)) or node.kind in ("dict", "list", "tuple"):
            data = self._values.data_of(value)
            yield from data.items() if is_a(data, dict) else enumerate(data)

    def keys_of(self, value: Any) -> Iterable[object]:
        is_mapping = is_a(value, dict) or self._node(value).kind == "dict"
        if is_a(value, tables.SavedTable):
            return list(value._saved_labels())
        return (key for key, _ in self.items_of(value)) if is_mapping else ()

    def line_of(self, array: Any) -> str:
        """The line that `info` prints for an array. It names the type and the device that the array had in the job."""
        node = self._node(array)
        local, shard = self._local(array)
        is_saved = is_a(array, StandIn)
        shape, dtype = (node.shape, node.dtype) if is_saved else (array.shape, array.dtype)
        text = f"{self.type_of(array).rpartition('.')[2]} shape={tuple(shape)} dtype={dtype}"
        if "torch" in str(dtype):
            needs_grad = node.requires_grad if is_saved else array.requires_grad
            text += f" device={node.device if is_saved else array.device}{' requires_grad' if needs_grad else ''}"
        elif node.type not in ("", "numpy.ndarray", "numpy.memmap"):
            text += " (its plain data, with no mask or unit:)"
        if shard is not None:
            text += f" {shard.layout}, {shard.name}:"
        if (known := self.statistics_of(array)) is not None:
            is_partial = is_a(local, StandIn) and known.seen < local._saved_node.size
            text += f" {known}"
            if is_partial:
                text += f" in its first {known.seen:,} elements"
        is_cut = is_a(local, StandIn) and not getattr(local, "_saved_is_whole", False)
        return f"{text}; {local._saved_lack()}" if is_cut else text

    def _node(self, value: Any) -> Node:
        return self._values.node_for(value) or Node("")

    def _local(self, value: Any) -> tuple[Any, Shard | None]:
        return (value._local_tensor, self._node(value).shard) if is_dtensor(value) else (value, None)

    def statistics_of(self, array: Any) -> Statistics | None:
        local = self._local(array)[0]
        if not arrays.is_array(local) or "complex" in (self._node(local).dtype or str(local.dtype)):
            return None
        numpy = self._values.libraries.numpy()
        numbers = arrays.numbers_of(local)
        saved = self._node(local).statistics
        if numbers is None and self._node(local).kept > (saved.seen if saved else 0):
            numbers = local._saved_elements()
        return saved if numbers is None else statistics.of(statistics.slabs(numbers), numpy)

    def _histogram_of(self, value: Any, with_bars: bool) -> list[str]:
        """The rows that `info` adds beneath an array's line. Empty unless all of the data was saved."""
        local, shard = self._local(value)
        if (known := self.statistics_of(value)) is None or (numbers := arrays.numbers_of(local)) is None:
            return []
        slabs = functools.partial(statistics.slabs, numbers)
        whole = self._node(value).shape
        return histogram.rows(
            slabs, numbers.shape, self._values.libraries.numpy(), known, shard, whole, with_bars=with_bars
        )

    def _table_of(self, module: Any) -> str:
        modules = Modules(self._values)
        parameters = [self._parameter(*named) for named in modules.tensors(module, "parameters")]
        buffers = [(name, self.statistics_of(buffer)) for name, buffer in modules.tensors(module, "buffers")]
        return parameter_table.render(self._node(module).name, parameters, buffers)

    def _parameter(self, name: str, value: Any) -> Parameter:
        node = self._node(value)
        gradient = self._values((node.attributes or {}).get("grad"))
        known = self.statistics_of(value), gradient is not None, self.statistics_of(gradient)
        return Parameter(name, tuple(node.shape), bool(node.requires_grad), *known, node.shard)

    def _look(self, value: Any) -> tuple[str, Parts]:
        kind = self.type_of(value).rpartition(".")[2]
        node = self._node(value)
        if self.is_tensor_or_array(value):
            return self.line_of(value), ()
        if node.roles is not None:
            return kind, Modules(self._values).tensors(value, "parameters")
        if is_a(value, _Line):
            return value, ()
        if is_a(value, tables.SavedTable):
            columns = ((brief(label, 60), self._line_of_column(saved)) for label, saved in value._saved_columns())
            return f"{kind} shape={value.shape}", columns
        if is_a(value, getattr(sys.modules.get("pandas"), "DataFrame", ())):
            return f"{kind} shape={value.shape}", ((repr(label), column) for label, column in value.items())
        if is_a(value, getattr(sys.modules.get("pandas"), "Series", ())):
            known = self.statistics_of(value.to_numpy()) or f"missing={value.isna().sum()}"
            return f"{kind} shape={value.shape} dtype={value.dtype} {known}", ()
        if is_a(value, (dict, list, tuple, collections.deque)) or node.kind in ("dict", "list", "tuple", "deque"):
            return self._look_into(value, kind, node)
        if node.kind == "object" and node.text is None and node.attributes:
            return kind, self._values.attributes_of(value).items()
        return f"{kind} {brief(value, 100)}".removeprefix("missing "), ()

    def _look_into(self, container: Any, kind: str, node: Node) -> tuple[str, Parts]:
        is_cut = is_a(container, StandIn) and len(node.items or ()) < node.length
        head = f"{kind} of {node.length if node.kind else len(container)}"
        if is_cut:
            head += f" ({container._saved_lack()})"
        if is_a(container, dict) or node.kind == "dict":
            return head, ((brief(key, 60), item) for key, item in self.items_of(container))
        fields = inspect.getattr_static(type(container), "_fields", ())
        fields = fields if type(fields) is tuple else ()
        names = itertools.chain(fields, itertools.repeat(""))
        return head, ((name or f"[{index}]", item) for name, (index, item) in zip(names, self.items_of(container)))

    def _line_of_column(self, saved: Any) -> _Line:
        try:
            column = tables.Column(saved, self._values)
            data = column.data()
        except NotSaved as error:
            return _Line(error)
        if arrays.is_array(data) and "time" not in column.dtype:
            return _Line(self.line_of(data).partition(" ")[2])
        is_cut = is_a(data, StandIn)
        return _Line(f"dtype={column.dtype}; {data._saved_lack()}" if is_cut else f"dtype={column.dtype}")


class _Line(str):
    """A finished line of `info`, which is shown as it is."""
