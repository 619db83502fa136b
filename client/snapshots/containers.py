"""Containers and texts that Python's own types cannot stand for: those that were cut, and those of a subclass."""

from __future__ import annotations

import contextlib
import itertools
import operator
import reprlib
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

from .nodes import NO_ROOM, Node, NotSaved
from .stand_ins import Load, StandIn, attribute, brief, is_same

_REPR_CHARS = 2000


class Cut(StandIn):
    """A container or a text that Python's own type would get wrong. Its length is the true one.

    Usually only a part of it was saved. Or all of it was, but the job's code said how it, or one of its keys, compares.
    """

    _saved_head: Any = ()
    _saved_tail: Any = ()

    @property
    def _saved_is_all(self) -> bool:
        return len(self._saved_head) == self._saved_node.length

    def _saved_lack(self) -> str:
        node, head, tail = self._saved_node, len(self._saved_head), len(self._saved_tail)
        units = {"str": "characters", "bytes": "bytes", "bytearray": "bytes"}.get(node.kind, "items")
        whole = f"this {node.name}'s {node.length:,} {units}"
        if self._saved_is_all:
            return f"that needs the job's code, for this {node.name} or for what is in it; go through it in a loop"
        if not head:
            return f"none of {whole} was saved: {node.why or NO_ROOM}"
        part = f"{head:,}" if node.kind in ("dict", "set", "frozenset") else f"the first {head:,}"
        return f"only {part}{f' and the last {tail:,}' * bool(tail)} of {whole} were saved; the rest was cut"

    def __len__(self) -> int:
        return self._saved_node.length

    def __bool__(self) -> bool:
        return bool(self._saved_node.length)

    def __iter__(self) -> Iterator[Any]:
        yield from self._saved_head
        if not self._saved_is_all:
            self._saved_refuse()

    def __contains__(self, item: Any) -> bool:
        if self._saved_node.text is not None:
            return item in self._saved_head or self._saved_refuse()
        return _place_of(item, [*self._saved_head, *self._saved_tail]) is not None or self._saved_refuse()

    def __getattr__(self, name: str) -> Any:
        is_method = name[:1] != "_" and name not in (self._saved_node.attributes or ())
        return self._saved_refuse() if is_method else super().__getattr__(name)

    def __str__(self) -> str:
        return repr(self) if self._saved_is_all else self._saved_refuse()

    def _saved_shown(self) -> str:
        return brief(self._saved_head, _REPR_CHARS)

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        if self._saved_is_all:
            return f"{self._saved_node.name}({self._saved_shown()})"
        return f"{self._saved_shown()} <{self._saved_lack()}>" if self._saved_head else f"<{self._saved_lack()}>"


def _place_of(wanted: object, items: list[Any]) -> int | None:
    """That of an item which is surely equal to it."""
    for place, each in enumerate(items):
        with contextlib.suppress(NotSaved, ValueError):
            if is_same(each, wanted) or (not isinstance(each, StandIn) and (each == wanted) is True):
                return place
    return None


class CutSequence(Cut):
    def __getitem__(self, key: Any) -> Any:
        head, tail, places = self._saved_head, self._saved_tail, range(self._saved_node.length)
        if not isinstance(key, slice):
            if not -len(places) <= operator.index(key) < len(places):
                raise IndexError(f"{self._saved_node.name} index out of range")
            if (place := places[key]) < len(head):
                return head[place]
            return tail[place - len(places)] if place >= len(places) - len(tail) else self._saved_refuse()
        items = [self[place] for place in places[key]]
        if isinstance(head, str):
            return "".join(items)
        return tuple(items) if self._saved_node.kind == "tuple" else type(head)(items)


class CutArray(CutSequence):
    """One of numpy's, of strings or objects. As a list, it would compare and add differently."""

    def tolist(self) -> list[Any]:
        return [each.tolist() if isinstance(each, CutArray) else each for each in self]


class CutMapping(Cut):
    """`_saved_head` has its keys."""

    _saved_values: list[Any]

    def _saved_pairs(self) -> Iterator[tuple[Any, Any]]:
        return zip(self._saved_head, self._saved_values)

    def _saved_shown(self) -> str:
        pairs = (f"{brief(key, 200)}: {brief(each, 200)}" for key, each in itertools.islice(self._saved_pairs(), 20))
        return f"{{{', '.join(pairs)}{', ...' * (len(self._saved_head) > 20)}}}"

    def __getitem__(self, key: object) -> Any:
        place = _place_of(key, self._saved_head)
        return self._saved_refuse() if place is None else self._saved_values[place]

    def __getattr__(self, name: str) -> Any:
        is_key = self._saved_node.type and name[:1] != "_" and _place_of(name, self._saved_head) is not None
        return self[name] if is_key else super().__getattr__(name)

    def get(self, key: object, default: object = None) -> Any:
        return self[key]

    def keys(self) -> Iterator[Any]:
        return iter(self)

    def values(self) -> Iterator[Any]:
        return (each for _, each in self.items())

    def items(self) -> Iterator[tuple[Any, Any]]:
        return zip(self, self._saved_values)


class Subclassed:
    """Mixed into a list, a dict, a number and so on, where the job's was of a subclass."""

    _saved_node: Node
    _saved_load: Load
    _saved_base: Any

    def __getattr__(self: Any, name: str) -> Any:
        node = self._saved_node
        if name in node.fields[: len(self) if isinstance(self, tuple) else 0]:
            return self[node.fields.index(name)]
        if isinstance(self, dict) and name in self and name[:2] != "__" and name not in (node.attributes or ()):
            return self[name]
        return attribute(node, self._saved_load, name)

    def __dir__(self: Any) -> Iterable[str]:
        keys = (
            [each for each in self if isinstance(each, str) and each.isidentifier()] if isinstance(self, dict) else []
        )
        return [*dir(self._saved_base), *(self._saved_node.attributes or ()), *self._saved_node.fields, *keys]

    def __missing__(self, key: object) -> NoReturn:
        if self._saved_node.type == "collections.OrderedDict":
            raise KeyError(key)
        raise NotSaved(
            f"this {self._saved_node.name} had no key {brief(key, 100)}, though its class may have made one up"
        )

    def __reduce_ex__(self, protocol: object) -> Any:
        return self._saved_base, (self._saved_base(self),)

    def __str__(self: Any) -> str:
        return self[:] if isinstance(self, str) else repr(self)

    @reprlib.recursive_repr()
    def __repr__(self: Any) -> str:
        node = self._saved_node
        if not isinstance(self, (list, tuple, dict, set, frozenset)):
            return str(node.string or self._saved_base.__repr__(self))
        if node.fields:
            return f"{node.name}({', '.join(f'{a}={brief(b, _REPR_CHARS)}' for a, b in zip(node.fields[:100], self))})"
        return f"{node.name}({brief(dict(self) if isinstance(self, dict) else list(self), 50 * _REPR_CHARS)})"
