"""pandas' tables: real ones where all was saved and this machine has pandas, and otherwise a stand-in."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from . import arrays
from .nodes import NO_ROOM, Node
from .stand_ins import Loader, NotSaved, StandIn, is_a, is_showing, refusals

_WHAT_WORKS = "`info` and table[name].values work, and $saved(...) gives the columns' data"
_WITHOUT_PANDAS = f"Without it, {_WHAT_WORKS}"
_ZONE = r"(?!dateutil)[\w/+:-]{1,60}"  # pandas would open a file by the name that follows "dateutil/".
_TIMES = rf"(datetime64|timedelta64)\[(\w+)(?:, ({_ZONE}))?\]"


class Column:
    """A table's column or index. It refuses whatever was not saved."""

    def __init__(self, saved: Any, values: Loader) -> None:
        self._values = values
        node = values.nodes.of(saved)
        if node is None:
            raise NotSaved(f"the raydbg that saved this did not keep a table's index. {_WHAT_WORKS}")
        if node.kind != "column" or node.attributes is None:
            raise NotSaved(f"a column of it, or its index, was left out: {node.why or NO_ROOM}")
        self.dtype, self._saved = node.dtype, node.attributes

    def part(self, name: str) -> Any:
        if name not in self._saved:
            raise NotSaved(f"a snapshot does not hold a column of {self.dtype}")
        return self._values(self._saved[name])

    def data(self) -> Any:
        """What `$saved` gives for this column."""
        if self.dtype == "range":
            try:
                return range(self.part("start"), self.part("stop"), self.part("step"))
            except (TypeError, ValueError):
                raise NotSaved("this table's index is damaged in the file") from None
        if self.dtype == "category":
            return {
                "codes": self.part("values"),
                "categories": Column(self._saved.get("categories"), self._values).data(),
            }
        if "mask" in self._saved:
            return {"values": self.part("values"), "is_missing": self.part("mask")}
        return self.part("values")

    def index(self, rows: int | None) -> Any:
        pandas = self._values.need("pandas", _WITHOUT_PANDAS)
        if self.dtype == "range":
            return pandas.RangeIndex.from_range(self.data(), name=self.part("name"))[:rows]
        if self.dtype == "levels":
            levels = (self._values.nodes.of(self._saved.get("levels")) or Node("")).items or ()
            codes = [self._first(part, rows) for part in self.part("codes")]
            levels = [Column(level, self._values).index(None) for level in levels]
            return pandas.MultiIndex(levels, codes, names=self.part("names"))
        array = self.array(rows)
        index = pandas.Index(array, dtype=array.dtype, name=self.part("name"), tupleize_cols=False)
        return type(index)(index, freq=self.part("frequency")) if "frequency" in self._saved else index

    def array(self, rows: int | None) -> Any:
        """The column's first rows as a pandas array. If `rows` is None, all of them."""
        pandas, numpy = self._values.need("pandas", _WITHOUT_PANDAS), self._values.libraries.numpy()
        data = self._first(self.part("values"), rows)
        if self.dtype in ("str", "string"):
            missing = {"na_value": numpy.nan} if self.dtype == "str" else {}
            storage = None if missing else self.part("storage")
            array = pandas.array(data, dtype=pandas.StringDtype(storage, **missing))
        elif self.dtype == "category":
            categories = Column(self._saved.get("categories"), self._values).index(None)
            array = pandas.Categorical.from_codes(data, categories, self.part("ordered"))
        elif time := re.fullmatch(_TIMES, self.dtype):
            array = pandas.array(data.view(f"{time[1]}[{time[2]}]"))
            array = array.tz_localize("UTC").tz_convert(time[3]) if time[3] else array
        elif "mask" in self._saved:
            kind = {"b": "BooleanArray", "f": "FloatingArray"}.get(data.dtype.kind, "IntegerArray")
            array = getattr(pandas.arrays, kind)(data, self._first(self.part("mask"), rows))
        else:
            array = data
        if str(getattr(array, "dtype", "")) != self.dtype:
            raise NotSaved(f"a column of {self.dtype} cannot be rebuilt here. {_WHAT_WORKS}")
        return array

    def _first(self, data: Any, rows: int | None) -> Any:
        """A copy of the first rows. Refuses stand-ins and rebuilt objects, which pandas would take for plain ones."""
        data = data[: len(data) if rows is None else rows]
        if is_a(data, StandIn):
            data._saved_refuse()
        objects = data if type(data) is list or data.dtype.hasobject else ()
        for item in objects:
            if is_a(item, StandIn):
                item._saved_refuse()
            if self._values.classes.node_of(type(item)) is not None:
                raise NotSaved(f"a column holds a {type(item).__name__}, which needs its code. {_WHAT_WORKS}")
        return data.copy()


class SavedTable(StandIn):
    """A DataFrame, a Series or an Index."""

    def _saved_real(self, rows: int | None = None) -> Any:
        node, values = self._saved_node, self._saved_values
        pandas = values.need("pandas", _WITHOUT_PANDAS)
        try:
            index = Column(self._saved_part("index"), values).index(rows)
            if node.name not in ("DataFrame", "Series"):
                return index
            columns = [Column(saved, values) for saved in self._saved_part("items")]
            if len(columns) < node.length:
                raise NotSaved(f"only the first {len(columns):,} of its {node.length:,} columns were saved")
            series = []
            for column in columns:
                data = column.array(rows)
                series.append(pandas.Series(data, dtype=data.dtype))
            if len(node.shape) == 1:
                return series[0].set_axis(index).rename(columns[0].part("name"))
            table = pandas.DataFrame(dict(enumerate(series)), index=range(len(index)))
            return table.set_axis(index).set_axis(Column(node.labels, values).index(None), axis=1)
        except (ValueError, TypeError, LookupError, AttributeError, ImportError) as error:
            raise NotSaved(f"this {node.name} cannot be rebuilt here ({error}). {_WHAT_WORKS}") from None

    def _saved_part(self, name: str) -> Any:
        node = self._saved_node
        if node.items is None and node.index is None:
            raise NotSaved(f"only the shape of this {node.name} was saved: {node.why or NO_ROOM}")
        return getattr(node, name)

    def _saved_refuse(self, *_: object, **__: object) -> NoReturn:
        self._saved_real()  # Its refusal, if it raises one, says what is missing.
        raise NotSaved(self._saved_lack())

    def _saved_lack(self) -> str:
        return "a part of it was cut or left out; `info`, head(), iloc[:n] and [name] show what is there"

    def _saved_description(self) -> str:
        if is_showing("exactly") and not self._saved_values.uses_libraries:
            self._saved_values.need("pandas")
        lack = "`info` lists what was saved" if self._saved_values.library("pandas") is None else self._saved_lack()
        return f"<{self._saved_node.name} shape={self.shape}; {lack}>"

    def _saved_labels(self) -> list[Any]:
        labels = Column(self._saved_part("labels"), self._saved_values)
        if labels.dtype not in ("object", "str", "string", "int64", "range"):
            self._saved_refuse()
        return [
            int(label) if labels.dtype == "int64" else label
            for label in labels.data()[: len(self._saved_part("items"))]
        ]

    def _saved_columns(self) -> Iterator[tuple[Any, Any]]:
        """The columns that were saved, each with its label."""
        saved = self._saved_part("items") or [self._saved_part("index")]
        labels: Any = range(len(saved))
        with refusals(), contextlib.suppress(NotSaved):
            labels = self._saved_labels() if len(self.shape) == 2 else labels
        return zip(labels, saved)

    def _saved_data(self) -> Any:
        data = {}
        for label, saved in self._saved_columns():
            is_there = (self._saved_values.nodes.of(saved) or Node("")).kind == "column"
            data[label] = Column(saved, self._saved_values).data() if is_there else self._saved_values(saved)
        return data if len(self.shape) == 2 else data[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._saved_node.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        node = self._saved_node
        labels = self._saved_labels() if len(node.shape) == 2 and type(key) in (str, int) else []
        if len(labels) != node.length or labels.count(key) != 1:
            self._saved_refuse()
        column = (node.items or [])[labels.index(key)]
        series = Node("table", "pandas.Series", shape=node.shape[:1], length=1, index=node.index, items=[column])
        return rebuilt(series, self._saved_values)

    def __getattr__(self, name: str) -> Any:
        node, values = self._saved_node, self._saved_values
        if name.startswith("_"):
            return super().__getattr__(name)
        if name in ("values", "dtype") and node.name == "Series":
            column = Column(self._saved_part("items")[0], values)
            if (dtype := arrays.dtype_of(column.dtype, values)) is not None and dtype.kind not in "mM":
                return dtype if name == "dtype" else column.part("values")
        pandas = values.need("pandas", _WITHOUT_PANDAS)
        if name == "columns" and node.index is not None and node.name == "DataFrame":
            return Column(node.labels, values).index(None)
        if node.name not in ("DataFrame", "Series"):
            self._saved_refuse()
        if name in ("dtype", "dtypes", "name"):
            return getattr(self._saved_real(0), name)
        if name == "head":
            return lambda n=5: self._saved_real(n) if n >= 0 else self._saved_refuse()
        if name == "iloc":
            return SavedRows(node, values)
        return self._saved_refuse() if hasattr(pandas.DataFrame, name) else self[name]


class SavedRows(SavedTable):
    """The `iloc` of a table that was cut."""

    def __getitem__(self, key: Any) -> Any:
        first, *rest = key if type(key) is tuple else (key,)
        wanted = (
            range(len(self))[first] if type(first) is slice or (type(first) is int and 0 <= first < len(self)) else None
        )
        if type(wanted) is int:
            return self._saved_real(wanted + 1).iloc[key]
        if wanted is None or wanted.step < 0:  # type: ignore[union-attr]
            self._saved_refuse()
        rows = slice(wanted.start, wanted.stop, wanted.step)  # type: ignore[union-attr]
        return self._saved_real(rows.stop).iloc[(rows, *rest) if rest else rows]

    def __getattr__(self, name: str) -> Any:
        return StandIn.__getattr__(self, name)


def rebuilt(node: Node, values: Loader) -> Any:
    table = SavedTable(node, values)
    with refusals(), contextlib.suppress(NotSaved):
        return table._saved_real()
    return table


class SavedScalar(StandIn):
    """A stand-in for any other pandas object. pandas would take a rebuilt object for one of a foreign class."""

    def _saved_refuse(self, *_: object, **__: object) -> NoReturn:
        self._saved_values.need("pandas")
        raise NotSaved(self._saved_lack())

    def _saved_description(self) -> str:
        return f"<{self._saved_node.text or self._saved_node.type}>"


def scalar(node: Node, values: Loader) -> list[Any]:
    """A list with the pandas object that the node describes. Empty for any other node.

    The object is real only if it prints as the job's did, and otherwise a stand-in.
    """
    if not node.type.startswith("pandas."):
        return []
    real = None
    amount, unit, zone = [*(node.string or "").split(" "), "", ""][:3]
    if (pandas := values.library("pandas")) is not None:
        with contextlib.suppress(ValueError, LookupError, OverflowError, TypeError):
            if node.name in ("NAType", "NaTType"):
                return [pandas.NA if node.name == "NAType" else pandas.NaT]
            if node.name == "Timedelta":
                real = pandas.Timedelta(values.libraries.numpy().timedelta64(int(amount), unit))
            elif node.name == "Timestamp" and re.fullmatch(_ZONE, zone):
                real = pandas.Timestamp(values.libraries.numpy().datetime64(int(amount), unit))
                real = real if zone == "None" else real.tz_localize("UTC").tz_convert(zone)
    return [real if real is not None and repr(real) == node.text else SavedScalar(node, values)]
