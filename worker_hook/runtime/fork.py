"""State that belongs to one process. The child of a fork gets a fresh copy, with no thread's lock held.

Anything that names a thread, a socket, a pause or a lock goes on an object that a `PerProcess` holds. Plain
module-level state is only for what stays true in a child, such as a cache of source files.
"""

from __future__ import annotations

import os
from typing import Any, Callable, Generic, TypeVar

from .. import IS_POSIX
from . import guard

T = TypeVar("T")


class PerProcess(Generic[T]):
    """Read `value` at each use, and never keep it in a module.

    In a child, `after_fork(parents_value, childs_value)` can close what the parent's value holds, or carry some over.
    It runs once every `PerProcess` has its new value.
    """

    def __init__(self, make: Callable[[], T], after_fork: Callable[[T, T], None] | None = None) -> None:
        self.value = make()
        self._make = make
        self._after_fork = after_fork
        _instances.append(self)


_instances: list[PerProcess[Any]] = []


def _replace_all() -> None:
    replaced = []
    for instance in _instances:
        with guard.Contained("cannot reset after a fork"):
            parents_value, instance.value = instance.value, instance._make()
            replaced.append((instance, parents_value))
    for instance, parents_value in replaced:
        if instance._after_fork is not None:
            with guard.Contained("cannot reset after a fork"):
                instance._after_fork(parents_value, instance.value)


if IS_POSIX:
    os.register_at_fork(after_in_child=_replace_all)
