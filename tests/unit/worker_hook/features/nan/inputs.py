"""A job that tells the `Judge` of its operations, with no torch. A tensor is only FINITE, INF or NAN."""

from __future__ import annotations

import contextlib
import dataclasses
from types import SimpleNamespace
from typing import NamedTuple

from raydbg.worker_hook.features.nan import judging, marks, messages, places
from raydbg.worker_hook.features.nan.judging import Judge, OperatorCall
from raydbg.worker_hook.features.nan.messages import Overwritten
from raydbg.worker_hook.features.nan.numbers import FINITE
from raydbg.worker_hook.integrations.torch.operators_adapter import Kind

_MOVING_OPERATORS = ("clone", "_to_copy", "masked_fill", "where", "index", "full")


class _Storage:
    def __init__(self, state):
        self.state = state

    def nbytes(self):
        return 4


class Tensor:
    """A fake tensor, which has the methods with which the judge copies, marks and follows a tensor."""

    def __init__(self, state=FINITE, elements=8):
        self._storage, self._elements = _Storage(state), elements

    def __repr__(self):
        return ("finite", "with Inf", "with NaN")[self._storage.state]

    def untyped_storage(self):
        return self._storage

    def numel(self):
        return self._elements

    def clone(self):
        return Tensor(self._storage.state, self._elements)

    def new_empty(self, elements):
        return Tensor(FINITE, elements)

    def set_(self, storage, *layout):
        self._storage = storage
        return self

    def size(self):
        return (self._elements,)

    def stride(self):
        return (1,)

    def storage_offset(self):
        return 0

    def tolist(self):
        """The least and the greatest element, as the judge reads them for an input that has been overwritten."""
        return [-3.0, 5.0]


class _Numbers:
    def is_tensor(self, value):
        return isinstance(value, Tensor)

    def tensors_in(self, values):
        flat = [part for value in values for part in (value if type(value) is list else [value])]
        return list(filter(self.is_tensor, flat))

    def states(self, tensors):
        return [tensor.untyped_storage().state for tensor in tensors]

    def worst(self, tensors):
        return max(self.states(tensors), default=FINITE)


@dataclasses.dataclass
class Line:
    """A line of the user's code. It stands both for a frame and for a place."""

    number: int
    source: str = ""
    module: str = ""
    masks_its_nans: bool = False  # The line calls a function that makes NaNs and then drops them.
    scales_a_loss: bool = False
    is_custom_backward: bool = False
    f_lasti: int = 0

    def __str__(self):
        return f"job.py:{self.number}"

    def text(self):
        return self.source

    def module_path(self):
        return self.module


class Stop(NamedTuple):
    line: int
    text: str


class Job:
    def __init__(self, monkeypatch):
        self.line = Line(1)
        self.stops: list[Stop] = []
        self._nodes_made = 0
        self._running_node = None
        self._after_backward = []
        monkeypatch.setattr(marks.Mark, "any_was_put", False)
        monkeypatch.setattr(marks.Mark, "any_nan_was_seen", False)
        monkeypatch.setattr(places, "of", lambda frame: self.line)
        monkeypatch.setattr(places, "shown_frame", lambda frame: self.line)
        monkeypatch.setattr(messages, "describe", repr)
        monkeypatch.setattr(judging, "subscribers", SimpleNamespace(report=self._report))
        monkeypatch.setattr(judging, "training_adapter", SimpleNamespace(unseen=contextlib.nullcontext))
        adapter = SimpleNamespace(
            number_of=lambda node: node.number,
            scales_a_loss=lambda frame: self.line.scales_a_loss,
            masks_its_nans=lambda frame, source: self.line.masks_its_nans,
            is_in_torchs_own_formula=lambda frame: not self.line.is_custom_backward,
        )
        monkeypatch.setattr(judging, "dispatch_adapter", adapter)
        dispatcher = SimpleNamespace(
            next_node_number=lambda: self._nodes_made,
            backward_node=lambda: self._running_node,
            after_backward=self._after_backward.append,
        )
        self._judge = Judge(dispatcher, _Numbers())

    def at(self, number, source="", module="", **fields):
        self.line = Line(number, source, module, **fields)
        return self

    def run(self, name, *inputs, gives=FINITE):
        """Run an operator whose result is in that state."""
        operator = self._begin(name, inputs)
        return self._end(operator, inputs, {}, Tensor(gives))

    def run_in_place(self, name, target, *others, gives, is_large=False):
        operator = self._begin(name, [target, *others])
        earlier = Overwritten("float32", (2_000_000,), target.clone()) if is_large else target.clone()
        target.untyped_storage().state = gives
        return self._end(operator, [target, *others], {id(target): earlier}, target)

    def forward(self, node_name):
        """Run an operator that autograd records, and give its node for the backward pass."""
        node = SimpleNamespace(number=self._nodes_made, name=lambda: node_name)
        self._nodes_made += 1
        self.run("mul", Tensor(), Tensor())
        return node

    def scale_loss(self, scale):
        self.at(90, scales_a_loss=True)
        self._nodes_made += 1
        self.run("mul", Tensor(), scale)

    def receive(self, state):
        """A tensor that a collective has brought from other ranks."""
        tensor = Tensor(state)
        marks.put([tensor], marks.EXEMPT)
        return tensor

    def enter(self, node):
        """The backward pass goes on to this node."""
        self._running_node = node
        return self

    def end_backward(self):
        self._running_node = None
        while self._after_backward:
            self._after_backward.pop()()

    def _begin(self, name, inputs):
        kind = Kind.MOVES if name in _MOVING_OPERATORS else Kind.COMPUTES
        operator = SimpleNamespace(name=f"aten.{name}", kind=kind, ends_loss_scaling=name == "_amp_update_scale_")
        self._report(self._judge.before_operator(operator, inputs))
        return operator

    def _end(self, operator, inputs, before, output):
        if (state := output.untyped_storage().state) != FINITE:
            self._report(self._judge.judge(OperatorCall(operator, list(inputs), before, self.line), output, state))
        return output

    def _report(self, report):
        if report is not None:
            self.stops.append(Stop(report.frame.number, report.describe()))
