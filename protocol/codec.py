"""Messages to bytes and back. Field types are checked against the dataclasses' annotations."""

from __future__ import annotations

import dataclasses
import json
import math
import re
import typing
from enum import EnumMeta
from functools import cache
from typing import TYPE_CHECKING, Any, Callable, TypeVar

from ..common import limits
from ..common.errors import ProtocolError

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform

T = TypeVar("T")
Reader = Callable[[Any], Any]


class Message:
    """Base of all messages. A subclass's wire name is its own name in snake case."""

    def __init_subclass__(cls) -> None:
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()
        _CLASSES[name] = cls
        _NAMES[cls] = name
        cls.__doc__ = cls.__doc__ or name  # Or `dataclass` makes one up, which slows the start of each command.

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


if TYPE_CHECKING:

    @dataclass_transform(field_specifiers=(dataclasses.field,))
    def message(cls: type[T]) -> type[T]: ...

else:  # For subclasses of Message. Generating `__eq__` and `__repr__` for each would take most of their import time.
    message = dataclasses.dataclass(eq=False, repr=False)


_CLASSES: dict[str, type[Message]] = {}
_NAMES: dict[type[Message], str] = {}
to_json = json.JSONEncoder(default=vars, separators=(",", ":"), check_circular=False).encode


@message
class Chunk(Message):
    """Raw bytes: the one message that is not JSON."""

    data: bytes | memoryview


def encode(message: Message) -> bytes:
    if isinstance(message, Chunk):
        return b"\0" + message.data
    return to_json({"type": _NAMES[type(message)], **vars(message)}).encode()


def decode(data: bytes) -> Message:
    if data[:1] == b"\0":
        return Chunk(memoryview(data)[1:])
    fields = load_object(data)
    name = fields.get("type")
    cls = _CLASSES.get(name) if isinstance(name, str) else None
    if cls is None:
        raise ProtocolError("a message is of no known type")
    return build(cls, fields)


def load_object(data: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(data.decode())
    except (ValueError, RecursionError) as error:
        raise ProtocolError(f"a message is not valid JSON ({type(error).__name__})") from None
    if not isinstance(fields, dict):
        raise ProtocolError("a message is not a JSON object")
    return fields


def build(cls: type[T], fields: Any) -> T:
    """Make a dataclass, or a list or plain value, from parsed JSON. Fields that it does not have are dropped."""
    try:
        return typing.cast(T, _reader(typing.cast(Any, cls))(fields))
    except (TypeError, ValueError, OverflowError) as error:
        raise ProtocolError(f"malformed {cls.__name__}: {error}") from None


def check_nesting(value: Any) -> Any:
    level = [value]
    for _ in range(limits.NESTING):
        level = [
            child
            for node in level
            if isinstance(node, (dict, list))
            for child in (node.values() if isinstance(node, dict) else node)
        ]
        if not level:
            return value
    raise ProtocolError(f"a message is nested more than {limits.NESTING} deep")


def _exactly(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, got {type(value).__name__}")
    return value


def _number(value: Any) -> float:
    if type(value) not in (int, float) or not math.isfinite(value):
        raise TypeError("expected a finite number")
    return float(value)


def _list_reader(kind: Any) -> Reader:
    read_element = _reader(kind)

    def read(value: Any) -> Any:
        # A long list of plain values is checked in C, which counts for a profile of 10,000 ranks.
        is_plain = kind in (int, str, float) and set(map(type, _exactly(list, value))) == {kind}
        if is_plain and (kind is not float or all(map(math.isfinite, value))):
            return value
        return [read_element(element) for element in _exactly(list, value)]

    return read


@cache
def _reader(kind: Any) -> Reader:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return lambda value: value
    if kind is float:
        return _number
    if isinstance(kind, EnumMeta):
        return lambda value: kind(_exactly(str, value))
    if origin is typing.Union:
        present = _reader(arguments[0])
        return lambda value: None if value is None else present(value)
    if origin is list:
        return _list_reader(arguments[0])
    if origin is dict:
        if arguments[1] is Any:
            return lambda value: check_nesting(_exactly(dict, value))
        read_element = _reader(arguments[1])
        return lambda value: {key: read_element(element) for key, element in _exactly(dict, value).items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = [(field.name, field.type, _reader(typing.cast(Any, field.type))) for field in dataclasses.fields(kind)]
        plain = (str, int, bool)  # Most fields: they pass with no call, which counts at 10,000 entries.

        def read(value: Any) -> Any:
            _exactly(dict, value)
            return kind(
                **{
                    name: given if type(given := value[name]) is wanted and wanted in plain else convert(given)
                    for name, wanted, convert in fields
                    if name in value
                }
            )

        return read
    return lambda value: _exactly(kind, value)
