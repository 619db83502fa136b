"""Marks the tensors whose NaNs are accounted for, so that what merely carries one on does not stop the job again.

A mark is an attribute of the tensor's storage, so views share it, and it goes when the memory does.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any

_ATTRIBUTE = "_raydbg_mark"


class Mark:
    any_was_put = False  # Until then, no tensor needs to be asked for its mark.
    any_nan_was_seen = False  # From then on, a NaN that is one Python number may have been read out of a marked tensor.

    def __init__(self, *, covers_inf: bool = False) -> None:
        self.covers_inf = covers_inf  # A NaN that is made from this tensor's Infs is accounted for too.

    def note(self, tensor: Any) -> None:
        pass


class FollowedMark(Mark):
    """A mark that knows which tensors have it, and keeps none of them alive."""

    def __init__(self) -> None:
        super().__init__()
        self._tensors: list[tuple[weakref.ref[Any], Any, tuple[Any, ...]]] | None = []

    def note(self, tensor: Any) -> None:
        if self._tensors is not None:
            layout = tensor.storage_offset(), tensor.size(), tensor.stride()
            self._tensors.append((weakref.ref(tensor.untyped_storage()), tensor.new_empty(0), layout))

    def release_tensors(self) -> list[Any]:
        """Give the marked tensors that are still alive, and follow no more."""
        found = [(storage(), blank, layout) for storage, blank, layout in self._tensors or ()]
        self._tensors = None
        return [blank.set_(storage, *layout) for storage, blank, layout in found if storage and storage.nbytes()]


KNOWN = Mark()
EXEMPT = Mark(covers_inf=True)  # An overflow of a scaled loss, or whatever has come from other ranks.


def of(tensor: Any) -> Mark | None:
    return vars(tensor.untyped_storage()).get(_ATTRIBUTE) if Mark.any_was_put else None


def put(tensors: Iterable[Any], mark: Mark | None) -> None:
    if mark is not None:
        Mark.any_was_put = True
    if not Mark.any_was_put:
        return
    for tensor in tensors:
        vars(tensor.untyped_storage())[_ATTRIBUTE] = mark
        if mark is not None:
            mark.note(tensor)
