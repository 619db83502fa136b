"""The full check: it looks at the result of each of torch's operators on one thread."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Sequence
from typing import Any, Callable

from ....protocol.armed import FULL
from ...integrations.torch import dispatch_adapter
from ...integrations.torch.operators_adapter import Kind, Operator
from ...runtime import guard
from ...runtime.entry_point_registry import entry_point
from . import marks
from .judging import FAULT, Judge, OperatorCall, is_accounted_for
from .marks import Mark
from .messages import Overwritten
from .numbers import Reader
from .subscribers import NanReport, is_for_the_user, subscribers

_COPIED_BYTES = 4 << 20  # Of the inputs that one operator writes over. Of larger ones, only the range is kept.
_REMINDER_SECONDS = 0.1
_PASSES, _MOVES, _EXCHANGES = Kind.PASSES, Kind.MOVES, Kind.EXCHANGES
_operators: dict[int, Operator] = {}  # By the id of torch's object, which each keeps alive.


class OperationCheck:
    def __init__(self, ask_to_be_removed: Callable[[], None]) -> None:
        self._torch, self._numbers = dispatch_adapter.Dispatcher(), Reader()
        self._judge = Judge(self._torch, self._numbers)
        self._ask_to_be_removed, self._ask_at = ask_to_be_removed, 0.0

    @entry_point
    def on_operator(self, mode: Any, given: Any, subclasses: Any, arguments: Any = (), options: Any = None) -> Any:
        options = options or {}
        if self._torch.modes_beneath():
            return given(*arguments, **options)
        if subclasses and not all(map(self._numbers.is_plain_class, subclasses)):
            return NotImplemented  # One such as DTensor turns the call into calls on plain tensors, which come here.
        operator = before = report = None
        try:
            operator = _operators.get(id(given)) or _operators.setdefault(id(given), Operator(given))
            is_wanted = subscribers.level() == FULL
            if not is_wanted and time.monotonic() > self._ask_at:
                self._ask_at = time.monotonic() + _REMINDER_SECONDS
                self._ask_to_be_removed()
            elif is_wanted:
                with self._torch.without_overrides():
                    report = self._judge.before_operator(operator, arguments)
                    before = self._before(operator, arguments)
        except Exception:
            with guard.Contained(FAULT):
                raise
        if report is not None:
            subscribers.report(report)
        result = given(*arguments, **options) if operator is None else self._torch.run(operator, arguments, options)
        if operator is None or before is None:
            return result
        try:
            with self._torch.without_overrides():
                report = self._after(operator, arguments, options, result, before)
        except Exception:
            with guard.Contained(FAULT):
                raise
            return result
        if report is not None:
            subscribers.report(report)
        return result

    def _before(self, operator: Operator, arguments: Sequence[Any]) -> dict[int, Any] | None:
        """Gives what `_after` needs of the inputs as they are now, or None if there is nothing to look at."""
        kind, numbers = operator.kind, self._numbers
        if kind is _PASSES:
            return None
        if kind is _EXCHANGES:
            sent = numbers.tensors_in(operator.sent(arguments))
            bad = [(tensor, state) for tensor, state in zip(sent, numbers.states(sent)) if state]
            return {id(tensor): tensor for tensor, state in bad if not is_accounted_for(tensor, state)}
        if kind is _MOVES or not operator.overwrites_an_input:
            return {}
        tensors = numbers.tensors_in(operator.overwritten(arguments))
        if sum(tensor.nbytes for tensor in tensors) <= _COPIED_BYTES:
            return {id(tensor): tensor.clone() for tensor in tensors}
        return {
            id(tensor): Overwritten(str(tensor.dtype)[6:], tuple(tensor.shape), numbers.extremes(tensor))
            for tensor in tensors
        }

    def _after(
        self, operator: Operator, arguments: Sequence[Any], options: dict[str, Any], result: Any, before: dict[int, Any]
    ) -> NanReport | None:
        numbers = self._numbers
        if operator.kind is _EXCHANGES:  # Unless this rank has sent one, a NaN that arrives is another's to report.
            marks.put(numbers.tensors_in([arguments, result]), None if before else marks.EXEMPT)
            return None
        outputs = numbers.tensors_in(operator.outputs(arguments, options, result))
        if not outputs or (operator.kind is _MOVES and not self._is_worth_a_look(arguments, outputs[0])):
            return None
        states = numbers.states(outputs)
        if not any(states) or is_for_the_user():
            return None
        frame = sys._getframe(1).f_back or sys._getframe(1)
        inputs = operator.inputs(arguments, options)
        if operator.kind is _MOVES and operator.overwrites_an_input:
            inputs = inputs[1:]
        reports = []
        for output, state in zip(outputs, states):
            if state:
                own = _part_for(output, inputs, result) if operator.is_for_lists else inputs
                reports.append(self._judge.judge(OperatorCall(operator, own, before, frame), output, state))
        return next(filter(None, reports), None)

    def _is_worth_a_look(self, arguments: Sequence[Any], output: Any) -> bool:
        """Whether an operator that only moves elements may have made an Inf, or may be carrying a mark on."""
        if any(type(argument) is float and math.isinf(argument) for argument in arguments):
            return True
        is_narrow = self._numbers.overflows_easily(output)
        sources = self._numbers.tensors_in(arguments) if is_narrow or Mark.any_was_put else []
        return any((is_narrow and source.dtype is not output.dtype) or marks.of(source) for source in sources)


def _part_for(output: Any, inputs: list[Any], result: Any) -> list[Any]:
    """Of the lists that an optimizer's operator takes, the items that went into this output."""
    lists = [value for value in (result, *inputs) if type(value) in (list, tuple)]
    index = next((index for items in lists for index, item in enumerate(items) if item is output), None)
    if index is None:
        return inputs
    return [value[index] if type(value) in (list, tuple) and index < len(value) else value for value in inputs]
