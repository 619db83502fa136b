"""Remembers errors without keeping them, since an error keeps its frames alive, and those keep the job's tensors."""

from _weakref import ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST = 64


class ErrorSet:
    """The most recently added errors. An id will not do: the next error often gets the address of the last."""

    def __init__(self) -> None:
        self._marks: list[Any] = []

    def add(self, error: BaseException) -> None:
        self._marks.append(_mark(error))
        del self._marks[:-_MOST]

    def discard(self, error: BaseException) -> None:
        mark = _mark(error)
        self._marks[:] = [known for known in self._marks if known is not mark]

    def __contains__(self, error: BaseException) -> bool:
        mark = _mark(error)
        return any(known is mark for known in self._marks)


def _mark(error: BaseException) -> object:
    """An object that is this error's alone. Python's own classes allow no weak reference, but have an empty dict."""
    try:
        return ref(error)  # The same reference each time, for as long as it is kept.
    except TypeError:
        return error.__dict__


printed = ErrorSet()  # Errors whose tracebacks are in the job's log.
saved = ErrorSet()  # Errors that have had their chance of a snapshot.
paused = ErrorSet()  # Errors that have had their chance to pause.
