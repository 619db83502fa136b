"""Decides what a NaN or an Inf in an operator's result means: made here, brought in, or accounted for already."""

from __future__ import annotations

import math
import sys
from collections import deque
from collections.abc import Sequence
from types import FrameType
from typing import Any, Callable, NamedTuple

from ...integrations.torch import dispatch_adapter, training_adapter
from ...integrations.torch.operators_adapter import Kind, Operator
from ...runtime import guard
from ...runtime.entry_point_registry import entry_point
from . import marks, messages, places
from .marks import FollowedMark, Mark
from .messages import LastInf, Overwritten
from .numbers import FINITE, INF, NAN, Reader
from .subscribers import NanReport, subscribers

FAULT = "the NaN check could not look at an operation"
# GradScaler halves its scale at each overflow. By the time that it is this small, the scale is not their cause.
_LEAST_SANE_SCALE = 2**-10
_MOST_SUSPECTS = 16


class OperatorCall(NamedTuple):
    operator: Operator
    inputs: list[Any]
    before: dict[int, Any]  # By the id of an input that has been overwritten: a copy of it, or an `Overwritten`.
    frame: FrameType


class _Suspect(NamedTuple):
    """A NaN that may never get out. Many of torch's backward formulas, for one, divide by zero and mask the result."""

    call: object  # The call that the NaN was made in. See `_call_under_way`.
    mark: FollowedMark
    describe: Callable[[], str]
    values: dict[str, object]


class Judge:
    """Judges the NaNs and Infs in the results of one thread's operators."""

    def __init__(self, dispatcher: dispatch_adapter.Dispatcher, numbers: Reader) -> None:
        self._torch, self._numbers = dispatcher, numbers
        self._forward = places.ForwardPlaces(dispatcher.next_node_number())
        self._last_inf: LastInf | None = None
        self._loss_scale: Any = None  # From GradScaler's `scale` to its `update`.
        self._suspects: deque[_Suspect] = deque(maxlen=_MOST_SUSPECTS)

    def before_operator(self, operator: Operator, arguments: Sequence[Any]) -> NanReport | None:
        """Call this straight from the dispatch handler. Gives an earlier NaN that has turned out to matter."""
        if (number := self._torch.next_node_number()) != self._forward.next_number:
            caller = sys._getframe(1).f_back or sys._getframe(1)
            self._forward.note(number, caller)
            if dispatch_adapter.scales_a_loss(caller) and len(arguments) == 2:
                self._loss_scale = arguments[1]
        if operator.ends_loss_scaling:
            self._loss_scale = None
        is_over = self._suspects and self._suspects[-1].call != self._call_under_way()
        return self._settle_suspects() if is_over else None

    def judge(self, call: OperatorCall, output: Any, state: int) -> NanReport | None:
        """`output` holds a NaN or an Inf. Mark it, unless it is an Inf that nothing accounts for."""
        tensors = self._numbers.tensors_in(call.inputs)
        earlier = [call.before.get(id(tensor), tensor) for tensor in tensors]
        states = self._numbers.states(
            [tensor.extremes if type(tensor) is Overwritten else tensor for tensor in earlier]
        )
        worst = max(states, default=FINITE)
        sources = [tensor for tensor, tensor_state in zip(tensors, states) if tensor_state == worst != FINITE]
        unknown = [tensor for tensor in sources if not is_accounted_for(tensor, worst)]
        has_nan_number = any(type(argument) is float and math.isnan(argument) for argument in call.inputs)
        node = self._torch.backward_node()
        if worst == FINITE and state == INF:
            self._last_inf = LastInf(*self._name_and_place(call, node))
        if node is not None and self._loss_scale is not None and float(self._loss_scale) > _LEAST_SANE_SCALE:
            mark: Mark | None = marks.EXEMPT
        elif sources and not unknown:
            mark = marks.of(sources[0]) or marks.KNOWN
        elif state == NAN and call.operator.kind is not Kind.MOVES:
            if has_nan_number and Mark.any_nan_was_seen:
                mark = marks.KNOWN
            elif worst == NAN or has_nan_number:
                return self._came_from_outside(call, output, unknown if worst == NAN else [])
            else:
                return self._was_made_here(call, output, node, self._last_inf if worst == INF else None)
        else:
            mark = marks.of(output) if call.operator.kind is Kind.MOVES and not sources else None
        Mark.any_nan_was_seen |= mark is not None and state == NAN
        marks.put([output], mark)
        return None

    def _came_from_outside(self, call: OperatorCall, output: Any, carriers: list[Any]) -> NanReport:
        inputs, place = self._shown_inputs(call), places.of(call.frame)
        headline = f"A NaN is first used by {call.operator.name}{messages.inside(place)}."

        def describe() -> str:
            return messages.text(f"{headline} {messages.FROM_OUTSIDE}", messages.rows_for(inputs, output))

        Mark.any_nan_was_seen = True
        marks.put([*carriers, output], marks.KNOWN)
        return NanReport(places.shown_frame(call.frame), describe, {"inputs": inputs, "result": output})

    def _was_made_here(self, call: OperatorCall, output: Any, node: Any, last_inf: LastInf | None) -> NanReport | None:
        inputs = self._shown_inputs(call)
        name, place = self._name_and_place(call, node)
        in_formula = node is not None and dispatch_adapter.is_in_torchs_own_formula(call.frame)
        is_suspect = in_formula or dispatch_adapter.masks_its_nans(call.frame, place.text())
        result = output.clone() if is_suspect else output
        forward = [] if node is None else [self._forward.of_node(dispatch_adapter.number_of(node))]

        def describe() -> str:
            headline = f"A NaN is made by {name}{messages.inside(place)}, from inputs that have none."
            rows = [*messages.rows_for(inputs, result), *map(messages.forward_line, forward)]
            if is_suspect and node is None:
                rows.append(messages.earlier_line(place))
            return messages.text(headline, rows + messages.last_inf(last_inf))

        values: dict[str, object] = {"inputs": inputs, "result": result}
        if not is_suspect:
            Mark.any_nan_was_seen = True
            marks.put([output], marks.KNOWN)
            return NanReport(places.shown_frame(call.frame), describe, values)
        self._suspects.append(_Suspect(self._call_under_way(), FollowedMark(), describe, values))
        marks.put([output], self._suspects[-1].mark)
        if node is not None:  # No operator may follow, as when `autograd.grad` returns this node's result.
            self._torch.after_backward(self._after_backward)
        return None

    def _name_and_place(self, call: OperatorCall, node: Any) -> tuple[str, places.Place]:
        """The operation's name and place. For one of torch's backward formulas, the place is in the forward pass."""
        if node is None:
            return call.operator.name, places.of(call.frame)
        is_torchs = dispatch_adapter.is_in_torchs_own_formula(call.frame)
        forward = self._forward.of_node(dispatch_adapter.number_of(node)) if is_torchs else None
        return f"{call.operator.name} in the backward pass ({node.name()})", forward or places.of(call.frame)

    def _call_under_way(self) -> object:
        """The node of the backward pass, or else the call that the user's code is making."""
        if (node := self._torch.backward_node()) is not None:
            return dispatch_adapter.number_of(node)
        frame = places.shown_frame(sys._getframe())
        return id(frame), frame.f_lasti

    @entry_point
    def _after_backward(self) -> None:
        report = None
        with guard.Contained(FAULT), training_adapter.unseen():
            report = self._settle_suspects()
        if report is not None:
            subscribers.report(report)

    def _settle_suspects(self) -> NanReport | None:
        """Report a suspect whose NaN has got out: it is still there, though its call's temporary tensors are gone."""
        suspects, self._suspects = self._suspects, deque(maxlen=_MOST_SUSPECTS)
        escaped = [suspect for suspect in suspects if self._numbers.worst(suspect.mark.release_tensors()) == NAN]
        if not escaped:
            return None
        Mark.any_nan_was_seen = True
        return NanReport(places.shown_frame(sys._getframe()), escaped[0].describe, escaped[0].values)

    def _shown_inputs(self, call: OperatorCall) -> list[Any]:
        """The call's tensors and numbers, as they were. Whole numbers are mostly axes, unless one is an operand."""
        flat = [part for given in call.inputs for part in (given if type(given) in (list, tuple) else [given])]
        is_binary = len(flat) == 2
        kept = [
            value
            for value in flat
            if self._numbers.is_tensor(value) or type(value) is float or (is_binary and type(value) is int)
        ]
        return [call.before.get(id(value), value) for value in kept]


def is_accounted_for(tensor: Any, state: int) -> bool:
    """Whether the NaNs or the Infs in this tensor are accounted for."""
    if (mark := marks.of(tensor)) is None:
        return state == NAN and Mark.any_nan_was_seen and tensor.numel() == 1
    return state == NAN or mark.covers_inf
