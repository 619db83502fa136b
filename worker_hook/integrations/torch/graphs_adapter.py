"""Reads what an autograd graph keeps alive.

The backward pass frees a graph's tensors and sets gradients without the GIL. So neither may be read while it runs, and
the reader must keep the GIL from its check of `is_in_backward` on.
"""

from __future__ import annotations

import heapq
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...runtime import job, live_frames
from .. import buffers_adapter
from ..buffers_adapter import Buffer

NODE_BYTES = 750  # Of the host's memory, for each operation. Measured with torch 2.13, after the backward pass.
_ENTRIES = ("_engine_run_backward", "backward", "grad")
_RUNNING_SUM = 16  # So many additions in a row, into one number.


class Graph(NamedTuple):
    buffers: list[Buffer]
    nodes: int
    newest: int  # torch numbers the operations of each thread.
    oldest: int  # Of those that were read.


def is_in_backward() -> bool:
    return job.peek("torch", "Tensor") is not None and any(
        frame.f_code.co_name in _ENTRIES and "/torch/autograd/" in frame.f_code.co_filename
        for innermost in live_frames.of_each_thread().values()
        for frame in live_frames.outward(innermost)
    )


def has_graph(tensor: Any) -> bool:
    return not buffers_adapter.tensor_field(tensor, "is_leaf")


def is_running_sum(tensor: Any) -> bool:
    """Whether this is what `total += loss` makes."""
    nodes = [buffers_adapter.tensor_field(tensor, "grad_fn")]
    for _ in range(_RUNNING_SUM):
        sums = [node for node in nodes if type(node).__name__ == "AddBackward0"]
        if not sums:
            return False
        nodes = [node for node, _ in min(sums, key=lambda node: node._sequence_nr()).next_functions]
    return bool(buffers_adapter.tensor_field(tensor, "numel")() == 1)


class Reader:
    """Reads graphs, newest operation first. A part that an earlier one has shared is left out."""

    def __init__(self) -> None:
        self._seen: set[tuple[int, int]] = set()
        self._saved_names: dict[int, list[str]] = {}

    def read(self, tensor: Any, deadline: float) -> Graph:
        waiting: list[tuple[int, int, Any]] = []
        self._add(buffers_adapter.tensor_field(tensor, "grad_fn"), waiting)
        newest = oldest = -waiting[0][0] if waiting else 0
        buffers: list[Buffer] = []
        nodes = 0
        while waiting and time.monotonic() < deadline:
            negated, _, node = heapq.heappop(waiting)
            oldest, nodes = -negated, nodes + 1
            buffers += filter(None, map(buffers_adapter.tensor_buffer, self._saved_in(node)))
            for earlier, _ in _field(node, "next_functions"):
                self._add(earlier, waiting)
        return Graph(buffers, nodes, newest, oldest)

    def _add(self, node: Any, waiting: list[tuple[int, int, Any]]) -> None:
        if node is None or type(node).__name__ == "AccumulateGrad":  # The parameter owns that one.
            return
        number = _field(node, "_sequence_nr")()
        if (key := (number, id(type(node)))) not in self._seen:
            self._seen.add(key)
            heapq.heappush(waiting, (-number, len(self._seen), node))

    def _saved_in(self, node: Any) -> Iterator[Any]:
        """The saved tensors as they are stored. `_saved_*` would call the job's hooks, and might recompute."""
        kind = type(node)
        if id(kind) not in self._saved_names:
            self._saved_names[id(kind)] = [name for name in type.__dir__(kind) if name.startswith("_raw_saved_")]
        for name in self._saved_names[id(kind)]:
            try:
                saved = _field(node, name)
            except RuntimeError:  # The backward pass has freed them.
                continue
            for item in saved if type(saved) is tuple else [saved]:
                if buffers_adapter.is_tensor(type(data := getattr(item, "data", None))):
                    yield data


def _field(node: Any, name: str) -> Any:
    return object.__getattribute__(node, name)
