"""Stand-ins: what the prompt gets for a value that cannot be rebuilt. A stand-in refuses whatever it does not know.

The name of each stand-in class starts with "Saved". An error of Python's that has such a name counts as a refusal.
"""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn, Protocol

from ....common import bounded_repr
from .nodes import Node, Nodes

SAVED_HINT = "$saved(...) gives what the snapshot holds of it"
_BINARY = "add sub mul matmul truediv floordiv mod divmod pow and or xor lshift rshift".split()  # noqa: SIM905
_OTHERS = """
    eq ne lt le gt ge neg pos abs invert round trunc floor ceil bool int float complex index hash len iter next reversed
    contains getitem setitem delitem call enter exit str format bytes array fspath reduce_ex
"""
OPERATORS = [f"__{name}__" for name in (*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHERS.split())]

# While a value is being shown, a stand-in describes itself in angle brackets. In an expression, that text would be a
# wrong answer. "exactly" lets a tensor ask for torch first.
_showing = contextvars.ContextVar("showing", default="")
_refusals = contextvars.ContextVar[list["NotSaved"]]("refusals")


class NotSaved(BaseException):
    """The answer needs something that the snapshot does not hold. No library's `except Exception` may swallow it."""

    def __init__(self, why: str) -> None:
        super().__init__(why)
        _refusals.get([]).append(self)


class NeedsLibrary(NotSaved):
    """torch or pandas might give the answer."""


@contextlib.contextmanager
def refusals() -> Iterator[list[NotSaved]]:
    """Collect the refusals raised in this block, and hide them from an outer one. numpy's C code swallows any error."""
    raised: list[NotSaved] = []
    token = _refusals.set(raised)
    try:
        yield raised
    finally:
        _refusals.reset(token)


@contextlib.contextmanager
def showing(how: str = "exactly") -> Iterator[None]:
    token = _showing.set(how)
    try:
        yield
    finally:
        _showing.reset(token)


def is_showing(how: str = "") -> bool:
    return _showing.get() == how if how else bool(_showing.get())


def brief(value: object, limit: int, how: str = "roughly") -> str:
    with showing(how):
        text, is_all = bounded_repr.joined(value, limit)
    return text if is_all else f"{text}..."


def is_a(value: object, kinds: Any) -> bool:
    """Like `isinstance`, but without asking for `__class__`, which a stand-in refuses."""
    return issubclass(type(value), kinds)


class Loader(Protocol):
    """The part of `Values` that a stand-in may use. `values.py` describes each member."""

    nodes: Nodes
    format: int
    libraries: Any
    classes: Any
    uses_libraries: bool
    lacks_strides: bool

    def __call__(self, saved: Any) -> Any: ...
    def library(self, name: str) -> Any: ...
    def need(self, name: str, otherwise: str = "") -> Any: ...
    def remember(self, value: Any, node: Node) -> Any: ...
    def node_for(self, value: Any) -> Node | None: ...
    def class_of(self, node: Node) -> Any: ...
    def attribute_names(self, value: Any) -> list[str]: ...
    def attributes_of(self, value: Any) -> dict[str, Any]: ...
    def data_of(self, value: Any) -> Any: ...


class StandIn:
    """The base of all stand-ins. Its own names start with `_saved`, so that they hide none of the job's."""

    def __init__(self, node: Node, values: Loader) -> None:
        self._saved_node = node
        self._saved_values = values

    def _saved_refuse(self, *_: object, **__: object) -> NoReturn:
        raise NotSaved(self._saved_lack())

    def _saved_lack(self) -> str:
        """The text of a refusal, which says what the snapshot lacks."""
        return f"that needs more of this {self._saved_node.name} than a snapshot has"

    def _saved_description(self) -> str:
        return f"<{self._saved_lack()}>"

    def _saved_data(self) -> Any:
        """What `$saved` gives."""
        self._saved_refuse()

    def _saved_class(self) -> Any:
        """The class that the value had in the job."""
        return self._saved_values.class_of(self._saved_node)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Refuse a library's `isinstance`. A no would be wrong, and after a yes torch's C++ would crash."""
        self._saved_refuse()

    def __repr__(self) -> str:
        return self._saved_description() if is_showing() else self._saved_refuse()

    def __str__(self) -> str:
        return repr(self)

    def __getattr__(self, name: str) -> Any:
        """A saved attribute, but never a special one: numpy would take `__array_interface__` for an address."""
        if name.startswith("_saved") or (name.startswith("__") and name.endswith("__")):
            raise AttributeError(name)
        attributes = self._saved_node.attributes or {}
        return self._saved_values(attributes[name]) if name in attributes else self._saved_refuse()

    def __dir__(self) -> Iterable[str]:
        return [*(self._saved_node.attributes or ()), *(name for name in dir(type(self)) if name[:1] != "_")]


def _refuse(self: StandIn, *_: object, **__: object) -> NoReturn:
    self._saved_refuse()


for _name in set(OPERATORS) - {"__str__"}:
    setattr(StandIn, _name, _refuse)


class SavedNothing(StandIn):
    """A value that was left out."""

    def _saved_lack(self) -> str:
        return f"this value was left out: {self._saved_node.why}"

    def _saved_description(self) -> str:
        return f"<left out: {self._saved_node.why}>"

    def _saved_class(self) -> Any:
        self._saved_refuse()
