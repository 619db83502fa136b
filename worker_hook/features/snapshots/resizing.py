"""Spares a job that calls `ndarray.resize`, which fails on an array with another reference, even a weak one.

A snapshot holds each array until its data is written. If such a job runs on meanwhile, it holds copies instead.
"""

from __future__ import annotations

from collections.abc import Iterator
from types import CodeType, FunctionType

from ....common import limits
from ...core.inspection import frames, namespaces
from ...integrations.arrays_adapter import NumpyArray
from ...runtime import live_frames
from .arrays import Found

_MOST_COPIED = 16 * limits.MIB
_NOT_COPIED = f"the job may resize it, so only copies are saved, of {_MOST_COPIED // limits.MIB} MiB in all"


def is_in_users_code() -> bool:
    """Whether the user's code has a `.resize`. It may well be an image's."""
    waiting, seen = list(_users_code()), set()
    while waiting:
        code = waiting.pop()
        if "resize" in code.co_names:
            return True
        seen.add(id(code))
        waiting += [inner for inner in code.co_consts if type(inner) is CodeType and id(inner) not in seen]
    return False


def copies_of(arrays: dict[int, Found]) -> dict[int, Found]:
    """These arrays, with a copy for each of numpy's that could be resized. Those past the limit are left out."""
    kept, room = {}, _MOST_COPIED
    for number, array in sorted(arrays.items(), key=lambda pair: pair[1].distance):
        if isinstance(array.source, NumpyArray) and array.source.is_resizable:
            if (size := array.elements * array.width) > room:
                array.node["why"] = _NOT_COPIED
                continue
            array.source, room = _copy_of(array.source), room - size
        kept[number] = array
    return kept


def _copy_of(source: NumpyArray) -> NumpyArray:
    """numpy's own `copy` would let the job's threads run."""
    return NumpyArray(source.library.ndarray(source.shape, source.array.dtype, memoryview(source.array).tobytes()))


def _users_code() -> Iterator[CodeType]:
    """That of the frames in use, and of the functions and methods in the user's modules."""
    for innermost in live_frames.of_each_thread().values():
        yield from (frame.f_code for frame in live_frames.outward(innermost) if frames.is_users(frame))
    for names in [*filter(namespaces.is_users, namespaces.of_modules().values()), *namespaces.sent_by_ray()]:
        for value in list(names.values()):
            is_class = issubclass(type(value), type)
            for member in list(vars(type)["__dict__"].__get__(value).values()) if is_class else [value]:
                if type(member) is FunctionType and not frames.is_library(member.__code__.co_filename):
                    yield member.__code__
