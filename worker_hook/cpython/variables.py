"""Reads and sets a frame's variables without leaving a trace in the frame.

Before Python 3.13, asking for `f_locals` copies every variable into a dict that the frame keeps. That dict then keeps
values alive after the job has deleted them, and it is the very dict that `locals()` may have given the job. So on
those versions this module reads the frame's own slots, and clears up after whatever has asked for `f_locals`.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from functools import cache
from types import CellType, CodeType, FrameType
from typing import Any, Callable

from ..integrations.torch import dynamo_adapter

# In words, from the start of the frame object, or from Python 3.11 on, of the interpreter's frame that it points to.
_DICT_SLOT = {9: 7, 10: 7, 11: 3, 12: 5}.get(sys.version_info.minor, 0)
_FIRST_SLOT = 9 if sys.version_info >= (3, 11) else FrameType.__basicsize__ // 8 - 1
_POINTER_TO_SLOTS = 24
_IS_A_FUNCTION = 0x01  # CO_OPTIMIZED, without the slow import of `inspect`.


def read(frame: FrameType) -> Any:
    """A function's variables, as a new dict; or the namespace itself of a module or of a class's body."""
    if not frame.f_code.co_flags & _IS_A_FUNCTION:
        return frame.f_locals
    found = dict(frame.f_locals) if _slots(frame) is None else _read_slots(frame)
    if dynamo_adapter.original_of(frame.f_code) is None:
        return found
    earlier = read(frame.f_back) if dynamo_adapter.is_continuation(frame.f_code) and frame.f_back else {}
    return {name: value for name, value in {**earlier, **found}.items() if not dynamo_adapter.is_temporary(name)}


def prepare() -> None:
    """Load what `read` needs, for a caller that must not wait for a file later."""
    _ctypes()


def first_argument(frame: FrameType) -> Any:
    """The value of the frame's first argument, such as `self`. None if it is no longer bound."""
    try:
        if (slots := _slots(frame)) is None:
            return frame.f_locals[frame.f_code.co_varnames[0]]
        value = slots[_FIRST_SLOT]
        return value.cell_contents if type(value) is CellType else value
    except (KeyError, ValueError):  # Before Python 3.11, the cell of an argument has a slot of its own.
        return read(frame).get(frame.f_code.co_varnames[0])


def reader(code: CodeType, names: list[str]) -> Callable[[FrameType], list[Any] | None]:
    """A quick way to read only these variables from frames of this function. It gives None if one is not bound."""

    def through_f_locals(frame: FrameType) -> list[Any] | None:
        try:
            return list(map(frame.f_locals.__getitem__, names))
        except KeyError:
            return None

    if not names:
        return lambda frame: []
    ctypes = _ctypes()
    if ctypes is None or sys.version_info < (3, 11):  # There, a trace function finds the dict filled already.
        return through_f_locals
    slots_at = ctypes.POINTER(ctypes.py_object).from_address
    indexes = [_FIRST_SLOT + names_of(code).index(name) for name in names]
    cells = [position for position, name in enumerate(names) if name in code.co_cellvars + code.co_freevars]

    def through_one_slot(frame: FrameType, index: int = indexes[0]) -> list[Any] | None:
        try:
            return [slots_at(id(frame) + _POINTER_TO_SLOTS)[index]]
        except ValueError:
            return None

    def through_slots(frame: FrameType) -> list[Any] | None:
        try:
            values = list(map(slots_at(id(frame) + _POINTER_TO_SLOTS).__getitem__, indexes))
            for position in cells:
                if type(values[position]) is CellType:
                    values[position] = values[position].cell_contents
        except ValueError:
            return None
        return values

    return through_one_slot if len(names) == 1 and not cells else through_slots


def assign(frame: FrameType, changed: dict[str, Any], deleted: list[str]) -> None:
    """Change these variables and no others: the rest may be cells that another thread has set meanwhile."""
    variables = frame.f_locals
    for name, value in changed.items():
        variables[name] = value
    for name in deleted:
        del variables[name]
    if sys.version_info < (3, 13):
        _write_back(frame, unbind_missing=bool(deleted))


class Copies:
    """Records the `f_locals` dicts of a thread's frames as it stops. `drop` puts them back as the job had them."""

    def __init__(self, frames: Iterable[FrameType]) -> None:
        self._before = {frame: _part_held_by_the_job(frame) for frame in frames if _slots(frame) is not None}

    def drop(self, traced: FrameType | None) -> None:
        """Restore the dicts. `traced` is the frame for which a trace function of ours is running."""
        before, self._before = self._before, {}
        # Python 3.10 copies the dict back as a trace function returns, and unbinds what is missing from it.
        in_use: set[int] = set()
        if sys.version_info < (3, 11):
            in_use = {id(traced), *(id(value) for frame in before for value in read(frame).values())}
        for frame, held in before.items():
            if id(frame) not in in_use:
                drop_copy(frame, held)


def drop_copy(frame: FrameType, held: dict[str, Any] | None = None) -> None:
    if (copy := _dict_of(frame)) is not None:
        kept = _part_held_by_the_job(frame, extra_references=1) if held is None else held
        for name in names_of(frame.f_code):
            copy.pop(name, None)
        _write_back(frame, unbind_missing=False)  # This writes nothing, but marks the dict as out of date.
        copy.update(kept)


def take_copy_away(frame: FrameType) -> bool:
    """Before Python 3.11, at the end of a trace function: leave the frame no dict that Python could copy back into it.

    False if the job has a use for that dict.
    """
    code = frame.f_code
    slot = id(frame) // 8 + _DICT_SLOT
    if not code.co_flags & _IS_A_FUNCTION or (memory := _memory()) is None:
        return False
    words, objects, decref = memory
    if not (address := words[slot]) or type(copy := objects[slot]) is not dict:
        return True
    if sys.getrefcount(copy) > 3 or set(copy).difference(code.co_varnames, code.co_cellvars, code.co_freevars):
        return False
    words[slot] = 0
    decref(address)
    return True


@cache
def _memory() -> tuple[Any, Any, Callable[[int], None]] | None:
    """All memory as numbers and as objects, and Py_DecRef. Making them anew would double the cost of a trace event."""
    if (ctypes := _ctypes()) is None:
        return None
    words, objects = ((kind * (sys.maxsize // 8)).from_address(0) for kind in (ctypes.c_size_t, ctypes.py_object))
    return words, objects, ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("Py_DecRef", ctypes.pythonapi))


def _part_held_by_the_job(frame: FrameType, extra_references: int = 0) -> dict[str, Any]:
    copy = _dict_of(frame)
    if copy is None or sys.getrefcount(copy) <= 3 + extra_references:  # The frame's, the variable's and the call's.
        return {}
    return {name: copy[name] for name in names_of(frame.f_code) if name in copy}


def _read_slots(frame: FrameType) -> dict[str, Any]:
    code = frame.f_code
    slots = _slots(frame)
    names = names_of(code)
    cells = {*code.co_cellvars, *code.co_freevars}
    found = {}
    for index, name in enumerate(names, _FIRST_SLOT):
        try:
            value = slots[index]
            found[name] = value.cell_contents if name in cells and type(value) is CellType else value
        except ValueError:  # The variable is not bound.
            pass
    added = (_dict_of(frame) or {}).copy()  # By `exec`, or at the prompt.
    return {**found, **{name: value for name, value in added.items() if name not in names}}


def names_of(code: CodeType) -> tuple[str, ...]:
    cells = tuple(name for name in code.co_cellvars if sys.version_info < (3, 11) or name not in code.co_varnames)
    return code.co_varnames + cells + code.co_freevars


def _dict_of(frame: FrameType) -> dict[str, Any] | None:
    try:
        found = None if (slots := _slots(frame)) is None else slots[_DICT_SLOT]
    except ValueError:
        return None
    return found if type(found) is dict else None


def _slots(frame: FrameType) -> Any:
    """A pointer to the frame's slots, or None.

    Indexing it is one step in C, so that is safe while the frame's thread runs on, and after the frame returns.
    """
    ctypes = _ctypes()
    if ctypes is None or not frame.f_code.co_flags & _IS_A_FUNCTION:
        return None
    kind = ctypes.POINTER(ctypes.py_object)
    if sys.version_info < (3, 11):
        return ctypes.cast(id(frame), kind)
    return kind.from_address(id(frame) + _POINTER_TO_SLOTS)  # This follows the frame's pointer as it changes.


@cache
def _ctypes() -> Any:
    """The ctypes module. None where the slots need not be read, or are not laid out as in an ordinary 64-bit build."""
    if not _DICT_SLOT or sys.implementation.name != "cpython" or object.__basicsize__ != 16:
        return None
    try:
        import ctypes
    except ImportError:
        return None
    return ctypes


def _write_back(frame: FrameType, *, unbind_missing: bool) -> None:
    import ctypes

    ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(unbind_missing))
