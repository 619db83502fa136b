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
_DEEPEST = 3  # In a nest of outputs.
_MOST_NAMED = 5
_FULL_CHECK = "To stop at the operation itself, use the full check: RAYDBG_NAN=1, or `raydbg catch nan`."


class ModuleCheck:
    """One serves all threads."""

    def __init__(self) -> None:
        self._numbers = Reader()
        self._remove_hook: Callable[[], None] | None = None
        # The module whose NaN is on its way through the others. They are not reported until it, or a step, is clean.
        self._source: weakref.ref[Any] | None = None
        self._has_stopped_for_source = False
        self._spoiler: weakref.ref[Any] | None = None  # The optimizer that has last stepped with bad gradients.
        training_adapter.before_each_step(self._before_step)

    def turn(self, *, on: bool) -> None:
        if on and self._remove_hook is None:
            self._remove_hook = training_adapter.after_each_module(self._after_module)
        elif not on and self._remove_hook is not None:
            self._remove_hook()
            self._remove_hook = self._source = self._spoiler = None

    @entry_point
    def _after_module(self, module: Any, *inputs_and_output: Any) -> None:
        finding = None
        with guard.Contained(_FAULT):
            if subscribers.level() == FAST and not training_adapter.is_being_traced():
                with training_adapter.unseen():
                    finding = self._look_at_output(module, inputs_and_output[:-1], inputs_and_output[-1])
        if finding is not None:
            self._has_stopped_for_source = subscribers.report(finding)

    @entry_point
    def _before_step(self, optimizer: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """With a closure, as under Lightning, the step itself computes the gradients."""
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
        finding = None
        with guard.Contained(_FAULT), training_adapter.unseen():
            finding = None if training_adapter.skips_overflows(optimizer) else self._look_at_gradients(optimizer)
        if finding is not None:
            subscribers.report(finding)

    def _look_at_output(self, module: Any, inputs: Any, output: Any) -> NanReport | None:
        numbers, source = self._numbers, self._source and self._source()
        if source is not None and source is not module:
            return None
        outputs = self._tensors_in(output)
        if NAN not in (states := numbers.states(outputs)):
            self._source = None
            return None
        if source is not None or is_for_the_user():
            return None
        self._source = weakref.ref(module)
        bad = [name for name, each in module.named_parameters() if numbers.worst(self._tensors_in(each))]
        if bad and self._spoiler is not None:
            return None
        given, result, place = self._tensors_in(inputs), outputs[states.index(NAN)], places.of(sys._getframe())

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
        parameters = [each for group in optimizer.param_groups for each in group["params"] if each.grad is not None]
        pairs = [(each, gradient) for each in parameters for gradient in self._tensors_in(each.grad)]
        bad = [pair for pair, state in zip(pairs, self._numbers.states([it for _, it in pairs])) if state]
        if not bad:
            self._source = None
            self._spoiler = None if self._spoiler and self._spoiler() is optimizer else self._spoiler
        if not bad or is_for_the_user():
            return None
        spoiler, self._spoiler = self._spoiler and self._spoiler(), weakref.ref(optimizer)
        if spoiler is optimizer or (self._source and self._source() is not None and self._has_stopped_for_source):
            return None

        def describe() -> str:
            names, shown = _names_of_parameters(), bad[::-1][:_MOST_NAMED]
            headline = f"{len(bad)} of {count(len(pairs), 'gradient')} not finite, and the optimizer has yet to step."
            rows = [f"{names.get(id(it), 'a parameter')}: {messages.describe(grad)}" for it, grad in shown]
            rows += ["..."] * (len(bad) > len(shown))
            rows += ["$inputs has their parameters, and $result the first gradient above.", _FULL_CHECK]
            return messages.text(headline.replace(" not", " is not" if len(bad) == 1 else " are not"), rows)

        values = {"inputs": [each for each, _ in reversed(bad)], "result": bad[-1][1]}
        return NanReport(places.shown_frame(sys._getframe()), describe, values)

    def _tensors_in(self, value: Any) -> list[Any]:
        """A module may hand on a tensor whose memory has been freed, as FSDP frees it."""
        return [it for it in self._numbers.tensors_in(self._leaves(value, _DEEPEST)) if it.untyped_storage().nbytes()]

    def _leaves(self, value: Any, depth: int) -> Iterator[Any]:
        if self._numbers.is_tensor(value):
            yield training_adapter.local_part(value)
        elif depth and issubclass(type(value), (tuple, list, dict)):
            for each in dict.values(value) if issubclass(type(value), dict) else value:
                yield from self._leaves(each, depth - 1)


def _names_of_parameters() -> dict[int, str]:
    """By their ids. An optimizer does not know them, but the model is mostly in a variable of one of its callers."""
    names: dict[int, str] = {}
    for frame in live_frames.outward(sys._getframe()):
        values = [*variables.read(frame).values(), *frame.f_globals.values()]
        for module in map(training_adapter.unwrapped, filter(training_adapter.is_module, values)):
            for name, each in module.named_parameters():
                names[id(each)] = max(name, names.get(id(each), ""), key=len)
    return names
