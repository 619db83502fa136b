"""The fast check: it looks at each module's output, and at the gradients before each optimizer's step."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator
from typing import Any, Callable

from ....common.formats import count
from ....protocol.armed import FAST
from ...cpython import variables
from ...integrations.torch import training_adapter
from ...runtime import guard, live_frames
from ...runtime.entry_point_registry import entry_point
from . import messages, places
from .numbers import NAN, Reader
from .subscribers import NanReport, is_for_the_user, subscribers

_FAULT = "the NaN check could not look at a module or at its gradients"
_DEEPEST = 3  # How far into a nested output tensors are looked for.
_MOST_NAMED = 5
_FULL_CHECK = "To stop at the operation itself, use the full check: RAYDBG_NAN=1, or `raydbg catch nan`."


class ModuleCheck:
    """The fast check. One instance serves all threads."""

    def __init__(self) -> None:
        self._numbers = Reader()
        self._remove_hook: Callable[[], None] | None = None
        # The module whose NaN is on its way through the others. They are not reported until it, or a step, is clean.
        self._source: weakref.ref[Any] | None = None
        self._has_stopped_for_source = False
        self._bad_optimizer: weakref.ref[Any] | None = None  # The last to have stepped with bad gradients.
        training_adapter.before_each_step(self._before_step)

    def turn(self, *, on: bool) -> None:
        if on and self._remove_hook is None:
            self._remove_hook = training_adapter.after_each_module(self._after_module)
        elif not on and self._remove_hook is not None:
            self._remove_hook()
            self._remove_hook = self._source = self._bad_optimizer = None

    @entry_point
    def _after_module(self, module: Any, *inputs_and_output: Any) -> None:
        report = None
        with guard.Contained(_FAULT):
            if subscribers.level() == FAST and not training_adapter.is_being_traced():
                with training_adapter.unseen():
                    report = self._look_at_output(module, inputs_and_output[:-1], inputs_and_output[-1])
        if report is not None:
            self._has_stopped_for_source = subscribers.report(report)

    @entry_point
    def _before_step(self, optimizer: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """Check the gradients. With a closure, as under Lightning, the step itself computes them, so wait for that."""
        if subscribers.level() != FAST:
            return None
        closure = arguments[1] if len(arguments) > 1 else options.get("closure")
        if not callable(closure):
            self._check_gradients(optimizer)
            return None

        def compute_and_check(*given: Any, **named: Any) -> Any:
            loss = closure(*given, **named)
            self._check_gradients(optimizer)
            return loss

        if len(arguments) > 1:
            return (arguments[0], compute_and_check, *arguments[2:]), options
        return arguments, {**options, "closure": compute_and_check}

    @entry_point
    def _check_gradients(self, optimizer: Any) -> None:
        report = None
        with guard.Contained(_FAULT), training_adapter.unseen():
            if not training_adapter.skips_overflows(optimizer):
                report = self._look_at_gradients(optimizer)
        if report is not None:
            subscribers.report(report)

    def _look_at_output(self, module: Any, inputs: Any, output: Any) -> NanReport | None:
        numbers = self._numbers
        source = self._source and self._source()
        if source is not None and source is not module:
            return None
        outputs = self._tensors_in(output)
        states = numbers.states(outputs)
        if NAN not in states:
            self._source = None
            return None
        if source is not None or is_for_the_user():
            return None
        self._source = weakref.ref(module)
        bad = [name for name, parameter in module.named_parameters() if numbers.worst(self._tensors_in(parameter))]
        if bad and self._bad_optimizer is not None:
            return None
        given = self._tensors_in(inputs)
        result = outputs[states.index(NAN)]
        place = places.of(sys._getframe())

        def describe() -> str:
            with training_adapter.unseen():
                was_given = numbers.worst(given) == NAN
            cause = "its inputs have none"
            if was_given:
                cause = "so does its input, which came with the data, or from code that is no module's output"
            weights = f"Its parameter {bad[0]} is not finite." if bad else "Its weights are finite."
            headline = f"The output of {place.module_path() or type(module).__name__} holds a NaN; {cause}. {weights}"
            return messages.text(headline, [*messages.rows_for(given, result), _FULL_CHECK])

        return NanReport(places.shown_frame(sys._getframe()), describe, {"inputs": given, "result": result})

    def _look_at_gradients(self, optimizer: Any) -> NanReport | None:
        parameters = [param for group in optimizer.param_groups for param in group["params"] if param.grad is not None]
        pairs = [(param, gradient) for param in parameters for gradient in self._tensors_in(param.grad)]
        bad = [pair for pair, state in zip(pairs, self._numbers.states([gradient for _, gradient in pairs])) if state]
        if not bad:
            self._source = None
            if self._bad_optimizer and self._bad_optimizer() is optimizer:
                self._bad_optimizer = None
        if not bad or is_for_the_user():
            return None
        previous = self._bad_optimizer and self._bad_optimizer()
        self._bad_optimizer = weakref.ref(optimizer)
        if previous is optimizer or (self._source and self._source() is not None and self._has_stopped_for_source):
            return None

        def describe() -> str:
            names = _names_of_parameters()
            shown = bad[::-1][:_MOST_NAMED]
            verb = "is" if len(bad) == 1 else "are"
            share = f"{len(bad)} of {count(len(pairs), 'gradient')}"
            rows = [f"{names.get(id(param), 'a parameter')}: {messages.describe(grad)}" for param, grad in shown]
            if len(bad) > len(shown):
                rows.append("...")
            rows += ["$inputs has their parameters, and $result the first gradient above.", _FULL_CHECK]
            return messages.text(f"{share} {verb} not finite, and the optimizer has yet to step.", rows)

        values = {"inputs": [param for param, _ in reversed(bad)], "result": bad[-1][1]}
        return NanReport(places.shown_frame(sys._getframe()), describe, values)

    def _tensors_in(self, value: Any) -> list[Any]:
        """The tensors in a value, except those whose memory has been freed, as FSDP frees it."""
        tensors = self._numbers.tensors_in(self._leaves(value, _DEEPEST))
        return [tensor for tensor in tensors if tensor.untyped_storage().nbytes()]

    def _leaves(self, value: Any, depth: int) -> Iterator[Any]:
        if self._numbers.is_tensor(value):
            yield training_adapter.local_part(value)
        elif depth and issubclass(type(value), (tuple, list, dict)):
            for item in dict.values(value) if issubclass(type(value), dict) else value:
                yield from self._leaves(item, depth - 1)


def _names_of_parameters() -> dict[int, str]:
    """Parameters' names, by id. An optimizer lacks them, but one of its callers mostly has the model in a variable."""
    names: dict[int, str] = {}
    for frame in live_frames.outward(sys._getframe()):
        values = [*variables.read(frame).values(), *frame.f_globals.values()]
        for module in map(training_adapter.unwrapped, filter(training_adapter.is_module, values)):
            for name, parameter in module.named_parameters():
                names[id(parameter)] = max(name, names.get(id(parameter), ""), key=len)
    return names
