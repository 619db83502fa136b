"""A snapshot's stacks, source and variables as plain data, for a reader who has no prompt. Nothing is evaluated."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass, field
from typing import Any

from ....common import nested, statistics
from ....common.errors import BadInput, ErrorCode, RaydbgError
from ....protocol.features.snapshots import Frame, Stack
from ....protocol.ls_entry import Entry, iso_time
from . import about, paths, stack_view
from .contents import Contents, error_line
from .stand_ins import brief
from .summary import Summary

_LINES_AROUND = 3
_MOST_VARIABLES = 60
_LINE_CHARS = 300


@dataclass
class Variable:
    name: str
    text: str  # As `info` has it, or its first line.
    cut: bool = False
    histogram: list[tuple[str, int]] = field(default_factory=list)


@dataclass
class FrameView:
    number: int  # The oldest has 0.
    function: str
    file: str
    line: int
    library: bool
    source: list[tuple[int, str]]  # Around the line.
    source_warning: str = ""
    variables: list[Variable] = field(default_factory=list)
    has_more_variables: bool = False


@dataclass
class StackView:
    name: str  # Of the thread; or an exception, with its message.
    frames: list[FrameView]


@dataclass
class ProcessView:
    """One process, live or in a snapshot."""

    entry: Entry
    snapshot: str | None  # Its id. None for a live process.
    headline: str
    happened_at: str | None
    error: str | None
    stack: StackView
    causes: list[StackView]  # The exceptions that led to `error`, the first one first.
    threads: list[StackView]  # The others, without their variables.
    findings: list[str]  # What the NaN check found, which limit was near, and what held the memory.
    notes: list[str]
    facts: dict[str, str]
    packages: dict[str, str]

    def to_json(self) -> dict[str, Any]:
        return {**dataclasses.asdict(self), "entry": self.entry.to_json()}


class Reader:
    """`max_chars` is for one variable. With `in_full` that has its parts and its histogram, and not only one line."""

    def __init__(self, contents: Contents, max_chars: int, *, in_full: bool) -> None:
        self._contents, self._max_chars, self._in_full = contents, max_chars, in_full
        self._summary = Summary(contents.values)

    def process(self, thread: str = "") -> ProcessView:
        contents, state = self._contents, self._contents.state
        chosen = self._thread(thread)
        errors = state.exceptions if chosen is state.threads[0] else []
        return ProcessView(
            contents.live or contents.header.entry,
            None if contents.live else contents.header.entry.id,
            about.headline(contents),
            iso_time(contents.header.happened_at),
            error_line(errors[-1]) if errors else None,
            self._stack(chosen.name, chosen, with_variables=True),
            [self._stack(error_line(error), error, with_variables=True) for error in errors[:-1]],
            [self._stack(other.name, other, with_variables=False) for other in state.threads if other is not chosen],
            list(filter(None, (contents.header.summary, state.finding, state.explanation))),
            about.notes(contents),
            state.facts,
            state.packages,
        )

    def at_path(self, path: str, thread: str, frame_number: int | None) -> tuple[Variable, FrameView]:
        """Without a number, it is the user's innermost frame that has the variable, or else any that has."""
        steps, stack = paths.parse(path), self._thread(thread)
        numbers = self._nearest_first(stack) if frame_number is None else [self._checked(stack, frame_number)]
        scopes = [(number, stack.frames[number].variables) for number in numbers]
        for number, scope in scopes + [(number, stack.frames[number].globals) for number in numbers]:
            if steps[0].key in (names := self._contents.scope(scope).names):
                saved, subscripts = paths.follow(self._contents, names[steps[0].key], steps)
                found = self._elements(path, saved, subscripts) if subscripts else self._variable(path, saved)
                return found, self._frame(number, stack.frames[number], with_variables=False)
        where = "no frame has" if frame_number is None else f"frame {frame_number} has not"
        raise RaydbgError(f"{where} got a variable {steps[0].key} that could be read", ErrorCode.NO_MATCH)

    def source(self, thread: str, frame_number: int | None, first: int | None, last: int | None) -> FrameView:
        """The frame's function, or these lines of its file."""
        stack = self._thread(thread)
        number = self._nearest_first(stack)[0] if frame_number is None else self._checked(stack, frame_number)
        frame = stack.frames[number]
        if not (lines := self._contents.lines_of(frame.source)):
            raise RaydbgError(f"there is no source for {frame.file}")
        is_whole_file = frame.function == "<module>" or first is not None
        end = len(lines) if is_whole_file else max(stack_view.end_of_block(lines, frame.first_line), frame.line)
        start = 1 if frame.function == "<module>" else frame.first_line
        view = self._frame(number, frame, with_variables=False)
        view.source = _numbered(lines, first or start, last or end)
        return view

    def _thread(self, name: str) -> Stack:
        threads = [thread for thread in self._contents.state.threads if thread.frames]
        found = [thread for thread in threads if name in ("", thread.name)]
        if not found:
            raise BadInput(f"no thread is named {name!r}; there are: {', '.join(thread.name for thread in threads)}")
        return found[0]

    @staticmethod
    def _checked(stack: Stack, number: int) -> int:
        if not 0 <= number < len(stack.frames):
            raise BadInput(f"the frames of {stack.name} have the numbers 0 to {len(stack.frames) - 1}")
        return number

    @staticmethod
    def _nearest_first(stack: Stack) -> list[int]:
        return sorted(range(len(stack.frames)), key=lambda number: (stack.frames[number].library, -number))

    def _stack(self, name: str, stack: Stack, *, with_variables: bool) -> StackView:
        """Of libraries' frames, only the innermost has its variables."""
        last = len(stack.frames) - 1
        views = [
            self._frame(number, frame, with_variables=with_variables and (number == last or not frame.library))
            for number, frame in enumerate(stack.frames)
        ]
        return StackView(name, views)

    def _frame(self, number: int, frame: Frame, *, with_variables: bool) -> FrameView:
        contents = self._contents
        around = _LINES_AROUND * (2 if self._in_full else 1) if with_variables or self._in_full else 0
        lines = _numbered(contents.lines_of(frame.source), frame.line - around, frame.line + around)
        source = contents.source_of(frame)
        view = FrameView(
            number, frame.function, frame.file, frame.line, frame.library, lines, source.warning if source else ""
        )
        if with_variables:
            own, on_the_line = contents.scope(frame.variables), set(re.findall(r"\w+", contents.line_at(frame)))
            used = {name: saved for name, saved in contents.scope(frame.globals).names.items() if name in on_the_line}
            names = [pair for pair in {**used, **own.names}.items() if self._is_data(*pair)]
            names.sort(key=lambda pair: pair[0] not in on_the_line)
            view.variables = [self._variable(*pair) for pair in names[:_MOST_VARIABLES]]
            view.has_more_variables = len(names) > _MOST_VARIABLES or not own.is_whole
        return view

    def _is_data(self, name: str, saved: Any) -> bool:
        node = self._contents.nodes.of(saved)
        is_code = node is not None and (
            node.kind == "class" or bool(node.file) or node.name in ("module", "builtin_function_or_method")
        )
        return not (is_code or name.startswith("__"))

    def _variable(self, name: str, saved: Any) -> Variable:
        value, node = self._contents.values(saved), self._contents.nodes.of(saved)
        if node is None or node.kind in ("int", "float", "complex", "str", "bytes", "missing") or _is_short_list(value):
            text = brief(value, self._max_chars + 1)
        elif not self._in_full:
            text = self._summary.first_line(value)
        else:
            text = self._summary.describe(value, with_bars=False)
        numbers = self._summary.numbers_of(value) if self._summary.is_tensor_or_array(value) else None
        if numbers is not None and (self._in_full or numbers.size == 1):
            text += ("\n" if self._in_full else "; ") + self._as_text(numbers)
        bins = self._summary.bins_of(value) if self._in_full else []
        is_cut = len(text) > self._max_chars or nested.MORE in text
        return Variable(name, text[: self._max_chars], is_cut, bins)

    def _elements(self, path: str, saved: Any, subscripts: list[paths.Step]) -> Variable:
        numbers = self._summary.numbers_of(self._contents.values(saved))
        if numbers is None or any(step.is_attribute for step in subscripts):
            raise RaydbgError(f"{path} cannot be read; only an array whose data was all saved can take subscripts")
        try:
            for step in subscripts:
                if not all(type(key) in (int, slice) for key in (step.key if type(step.key) is tuple else [step.key])):
                    raise BadInput("an array takes only whole numbers and slices")
                numbers = numbers[step.key]
        except (IndexError, TypeError, OverflowError) as error:
            raise BadInput(f"{path}: {error}") from None
        known = (
            statistics.of(statistics.slabs(numbers), self._contents.libraries.numpy())
            if numbers.dtype.kind != "c"
            else ""
        )
        text = f"shape={numbers.shape} {known}\n{self._as_text(numbers)}"
        return Variable(path, text[: self._max_chars], len(text) > self._max_chars)

    def _as_text(self, numbers: Any) -> str:
        numpy, at_each_end = self._contents.libraries.numpy(), 3 if numbers.ndim < 3 else 1
        return str(numpy.array2string(numbers, threshold=64, edgeitems=at_each_end, separator=", "))


def _is_short_list(value: Any) -> bool:
    return type(value) in (list, tuple) and len(value) <= 8 and all(type(item) in (int, float) for item in value)


def _numbered(lines: list[str], first: int, last: int) -> list[tuple[int, str]]:
    return [(number, lines[number - 1][:_LINE_CHARS]) for number in range(max(first, 1), min(last, len(lines)) + 1)]
