"""Takes pandas' tables apart into the arrays that they hold, with no copy and no conversion of a whole column."""

from __future__ import annotations

from ..runtime import job

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_SETTINGS_BYTES = 100_000
_MASKED = ("Int", "UInt", "Float", "boolean")  # How the names of the types start that keep a mask beside their numbers.


class Strings:
    """A column of text. Each row that is taken from Arrow's memory becomes a new Python object."""

    def __init__(self, array: Any) -> None:
        self._array, self.length = array, len(array)

    def items(self, start: int, most: int, most_bytes: int) -> list[Any]:
        part = self._array[start : start + most]
        while part.nbytes > most_bytes and len(part):
            part = part[: len(part) // 2]
        return list(part.to_numpy(dtype=object, na_value=None))


class Column:
    """The data of a Series, of a column or of an Index. `get` gives that, and is called only if there is room."""

    def __init__(self, get: Any) -> None:
        self._get = get

    def parts(self) -> tuple[str, dict[str, Any]]:
        """The column's dtype, and the values from which docs/protocol.md says that it is rebuilt."""
        data, pandas = self._get(), job.load("pandas")
        if type(data) is pandas.RangeIndex:
            return "range", {"start": data.start, "stop": data.stop, "step": data.step, "name": data.name}
        if type(data) is pandas.MultiIndex:
            levels = [column_of(level) for level in data.levels]
            return "levels", {"levels": levels, "codes": list(data.codes), "names": list(data.names)}
        parts = {"name": data.name, **_arrays_in(data)}
        # A Series would look for that name in its index, and build a hash table of all its rows for that.
        if isinstance(data, pandas.Index) and getattr(data, "freq", None) is not None:
            parts["frequency"] = data.freqstr
        return str(data.dtype), parts


def column_of(data: Any) -> Column:
    return Column(lambda: data)


def is_table(value: object) -> bool:
    return type(value) is job.peek("pandas", "DataFrame") or type(value) is job.peek("pandas", "Series")


def is_index(value: object) -> bool:
    return issubclass(type(value), job.peek("pandas", "Index") or ()) and type(value).__module__.startswith("pandas")


def describe_time(value: Any) -> dict[str, str]:
    """The fields of the node for a Timestamp or a Timedelta, and nothing for any other value."""
    if type(value) is not job.peek("pandas", "Timestamp") and type(value) is not job.peek("pandas", "Timedelta"):
        return {}
    zone = getattr(value, "tzinfo", None)
    if type(zone).__module__.partition(".")[0] not in ("builtins", "datetime", "zoneinfo", "pytz"):
        return {}
    return {"text": repr(value), "string": f"{value.asm8.view('int64')} {getattr(value, 'unit', 'ns')} {zone}"}


def labelled_texts(table: Any, most: int) -> list[tuple[Any, Any]]:
    """Of a short Series that may be a set of settings: each label with its value."""
    is_of_texts = table.ndim == 1 and len(table) <= most and str(table.dtype) in ("object", "str", "string")
    return list(zip(table.index, table.array)) if is_of_texts and table.array.nbytes < _MOST_SETTINGS_BYTES else []


def columns_of(table: Any, most: int) -> list[tuple[object, Column]]:
    """The first `most` columns, each with its label. A Series is its only column."""
    if table.ndim == 1:
        return [(table.name, column_of(table))]
    labels = table.columns[:most]
    return [(label, Column(lambda place=place: table.iloc[:, place])) for place, label in enumerate(labels)]


def _arrays_in(data: Any) -> dict[str, Any]:
    """The arrays that hold a column's data. Nothing for a type that a snapshot does not hold."""
    array, name = data.array, str(data.dtype)
    if name.startswith(("datetime64", "timedelta64")):
        return {"values": array._ndarray.view("int64")}
    if isinstance(data.dtype, job.load("numpy").dtype):
        return {"values": array._ndarray}
    if name == "category":
        return {"values": array._ndarray, "categories": column_of(array.categories), "ordered": bool(array.ordered)}
    if name in ("str", "string"):
        return {"values": Strings(array), "storage": data.dtype.storage}
    return {"values": array._data, "mask": array._mask} if name.startswith(_MASKED) else {}
