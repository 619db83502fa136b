"""Where in the user's code, and in which torch module, a thread is."""

from __future__ import annotations

import os
import weakref
from bisect import bisect_right
from collections import deque
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ...core.inspection import frames, source
from ...core.tracing.places import MOST_CODE_OBJECTS
from ...cpython import variables
from ...integrations.cloudpickle import sent_code
from ...integrations.torch import training_adapter

_REMEMBERED_NODES = 50_000


class Place(NamedTuple):
    """A line of the user's, and the torch module that runs it. It keeps no frame, tensor or module alive."""

    code: CodeType
    line: int
    module: weakref.ref[Any] | None  # The innermost one that is running,
    root: weakref.ref[Any] | None  # and the outermost.

    def __str__(self) -> str:
        path = self.module_path()
        inside = f", in {path}" if path else ""
        return f"{os.path.basename(sent_code.file_of(self.code))}:{self.line}{inside}"

    def text(self) -> str:
        lines = source.of(self.code, {}).lines
        return lines[self.line - 1].strip() if 0 < self.line <= len(lines) else ""

    def module_path(self) -> str:
        module = self.module and self.module()
        return "" if module is None else path_of(module, self.root and self.root())


class _Code(NamedTuple):
    code: CodeType  # Holding it keeps other code from getting its id.
    is_users: bool
    is_of_a_module: bool


_known: dict[int, _Code] = {}


def path_of(module: Any, root: Any) -> str:
    """The module's path under the root, such as "Net.layers.3.mlp (MLP)"."""
    root = module if root is None else training_adapter.unwrapped(root)
    path = next((name for name, submodule in root.named_modules() if submodule is module), "")
    return f"{type(root).__name__}.{path} ({type(module).__name__})" if path else type(module).__name__


def of(innermost: FrameType) -> Place:
    """The place of the calling thread. The full check asks this at most operators of a forward pass."""
    frame: FrameType | None = innermost
    users = inner = outer = None
    while frame is not None:
        known = _known.get(id(frame.f_code)) or _learn(frame)
        if users is None and known.is_users:
            users = frame
        if known.is_of_a_module:
            inner, outer = inner or frame, frame
        frame = frame.f_back
    shown = users or shown_frame(innermost)
    return Place(shown.f_code, frames.line_of(shown), _module_in(inner), _module_in(outer))


def shown_frame(innermost: FrameType) -> FrameType:
    """The user's innermost frame. Where all of the job's code is installed, the innermost that is not torch's."""
    stack = [frame for frame, _ in reversed(frames.stack_of(innermost))]
    outside = [frame for frame in stack if not str(frame.f_globals.get("__name__")).startswith(("torch.", "numpy."))]
    return [*filter(_is_users, stack), *outside, *stack][0]


def _is_users(frame: FrameType) -> bool:
    """Whether the user wrote this frame's code. The script of an installed command only calls its `main`."""
    file = frame.f_code.co_filename
    is_command_script = os.path.basename(os.path.dirname(file)) == "bin" and file[-3:] != ".py"
    return frames.is_written_by_user(frame) and not is_command_script


def _learn(frame: FrameType) -> _Code:
    if len(_known) >= MOST_CODE_OBJECTS:
        _known.clear()
    code = frame.f_code
    is_method = code.co_argcount > 0 and code.co_varnames[0] == "self"
    is_of_a_module = is_method and training_adapter.is_module(variables.first_argument(frame))
    known = _known[id(code)] = _Code(code, _is_users(frame), is_of_a_module)
    return known


def _module_in(frame: FrameType | None) -> weakref.ref[Any] | None:
    module = frame and variables.first_argument(frame)
    return weakref.ref(module) if training_adapter.is_module(module) else None


class ForwardPlaces:
    """Where each node of the backward pass was made. Autograd numbers a thread's nodes as it makes them."""

    def __init__(self, next_number: int) -> None:
        self.next_number = next_number  # As it was at the last operator.
        self._numbers: deque[int] = deque([next_number], maxlen=_REMEMBERED_NODES)
        self._places: deque[Place | None] = deque([None], maxlen=_REMEMBERED_NODES)

    def note(self, next_number: int, frame: FrameType) -> None:
        self._places.append(of(frame))
        self._numbers.append(next_number)
        self.next_number = next_number

    def of_node(self, number: int) -> Place | None:
        index = bisect_right(list(self._numbers), number)
        return self._places[index] if 0 < index < len(self._places) else None
