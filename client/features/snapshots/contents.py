"""An opened snapshot: its stacks and source, and Python evaluated in its frames."""

from __future__ import annotations

import builtins
import contextlib
import functools
import io
import re
from typing import Any, Callable, TypeVar

from ....common import completion
from ....protocol.features import snapshots
from ....protocol.features.snapshots import Frame, Listed, Scope, Source, Stack, State
from ....protocol.ls_entry import Entry
from ....storage.snapshot_file import SnapshotFile
from . import expressions
from .expressions import DOLLAR, Expression
from .modules import Libraries, SavedModule
from .nodes import Node, Nodes
from .stand_ins import NeedsLibrary, NotSaved
from .summary import Summary
from .values import Values

T = TypeVar("T")
Use = Callable[[Any, Values], T]  # A callback that gets an expression's value, and the `Values` that loaded it.
_SEE_EVERY_NAME = {"locals", "globals", "vars", "dir", "eval", "exec"}
_OFFERED = {"np": "numpy", "numpy": "numpy", "torch": "torch", "pd": "pandas"}  # Also where the job has no such name.


class Contents:
    """An opened snapshot. The constructor raises Unusable for a bad file."""

    def __init__(self, path: str, shown: str = "") -> None:
        self._file = file = SnapshotFile(path, shown)
        self.path, self.local_path, self.header = file.shown, path, file.header
        self.others: list[Listed] = []  # The snapshots that other processes saved for the same trigger.
        self.live: Entry | None = None  # The process, if this has just been read from one, and is stored nowhere.
        # By the id of a frame and of the values: the names that have been loaded there, and what the user has set.
        self._names: dict[tuple[int, int], dict[str, Any]] = {}
        try:
            self.state = file.build(State, file.read_json(snapshots.STATE))
            if not (self.state.threads and self.state.threads[0].frames):
                raise file.damaged()
            self.nodes = nodes = Nodes(file)
        except BaseException:
            file.close()
            raise
        self.libraries = Libraries(self.state.packages, self.state.default_dtype)
        # Importing torch takes seconds. So an expression that changes nothing is tried first on stand-ins.
        self.values = Values(nodes, file.header.format, self.libraries, uses_libraries=False)
        self._real_values = Values(nodes, file.header.format, self.libraries, uses_libraries=True)
        self.lines_of = functools.cache(self._split)

    def close(self) -> None:
        self._file.close()

    def source_of(self, frame: Frame) -> Source | None:
        return next(iter(_at(self.state.sources, frame.source)), None)

    def _split(self, number: int | None) -> list[str]:
        sources = _at(self.state.sources, number)
        return [line for source in sources for line in source.text.removesuffix("\n").split("\n")]

    def line_at(self, frame: Frame) -> str:
        return "".join(_at(self.lines_of(frame.source), frame.line - 1)).strip()[:500]

    def scope(self, number: int | None) -> Scope:
        return next(iter(_at(self.state.scopes, number)), Scope({}, is_whole=False))

    def traceback(self, stack: Stack, error: Stack) -> str:
        rows = ["Traceback (most recent call last):"]
        for frame in stack.frames[-30:]:
            rows.append(f'  File "{frame.file}", line {frame.line}, in {frame.function}')
            if line := self.line_at(frame):
                rows.append(f"    {line}")
        return "\n".join([*rows, error_line(error)]) + "\n"

    def evaluate(self, frame: Frame, source: str, use: Use[T], out: io.StringIO, error: Stack | None = None) -> T:
        """Run `source` in a frame, and pass the value of its last expression to `use`.

        Names that it assigns stay, for this frame, while the file is open.
        """
        dollars = dict(self.scope(self.state.values).names)
        if error is not None:
            dollars["_exception"] = self.scope(error.scope).names.get("exception")
        offered = {*dollars, "saved"}
        expression = Expression(
            re.sub(r"\$(\w+)", lambda match: DOLLAR + match[1] if match[1] in offered else match[0], source)
        )
        if not expression.is_read_only:
            self.values = self._real_values
        if self.values is not self._real_values:
            with contextlib.suppress(NeedsLibrary):
                return self._run(frame, expression, dollars, use, out, self.values)
            out.seek(0)
            out.truncate()
        return self._run(frame, expression, dollars, use, out, self._real_values)

    def take_notes(self) -> list[str]:
        """Return and clear the notes on what may have made the last answer differ from the job's."""
        notes = list(self.libraries.notes)
        self.libraries.notes.clear()
        return notes

    def _run(
        self,
        frame: Frame,
        expression: Expression,
        dollars: dict[str, Any],
        use: Use[T],
        out: io.StringIO,
        values: Values,
    ) -> T:
        names = self._names.setdefault((id(frame), id(values)), {})
        saved = self.saved_names(frame)
        used = expression.names
        own, shared = self.scope(frame.variables), self.scope(frame.globals)
        unsure = (used & saved.keys()) - own.names.keys() - names.keys()
        if unsure and not own.is_whole:
            raise NotSaved(f"this frame has only some of its variables, and {unsure.pop()} may be one of the others")
        wanted = saved if used & _SEE_EVERY_NAME else used & saved.keys()
        names.update({name: values(saved[name]) for name in wanted if name not in names})
        given = names["__builtins__"] = expressions.Guard(values).builtins(out)
        given.update({name: SavedModule(Node("object", module=module), values) for name, module in _OFFERED.items()})
        given.update({DOLLAR + name: values(value) for name, value in dollars.items() if DOLLAR + name in used})
        with_argument = {name: given[name] for name in ("vars", "dir")}
        given["locals"] = lambda: {name: names[name] for name in own.names}
        given["globals"] = lambda: {name: values(value) for name, value in shared.names.items()}
        given["vars"] = lambda *value: with_argument["vars"](*value) if value else given["locals"]()
        given["dir"] = lambda *value: with_argument["dir"](*value) if value else sorted(own.names)
        if used & {"locals", "globals"} and not (own if "locals" in used else shared).is_whole:
            self.libraries.notes["Only the names that were saved are listed."] = None
        try:
            with expressions.as_in_the_job(values):
                return use(expression.run(names), values)
        except NameError as missing:
            raise self._explained(missing, frame, used) from None

    def _explained(self, missing: NameError, frame: Frame, used: set[str]) -> BaseException:
        name = next((name for name in used if f"'{name}'" in str(missing)), "")
        stacks = (thread.frames for thread in self.state.threads)
        stack = next((frames for frames in stacks if any(other is frame for other in frames)), [])
        owners = [other for other in stack if not other.library and name in self.scope(other.variables).names]
        if owners and owners[-1] is not frame:
            return NameError(f"{missing} in this frame, but is in {owners[-1].function}(); `up` and `down` move there")
        if self.scope(frame.variables).is_whole and self.scope(frame.globals).is_whole:
            return missing
        return NotSaved(f"{missing}, or was not saved; this frame has only some of its names")

    def saved_names(self, frame: Frame) -> dict[str, Any]:
        return {**self.scope(frame.globals).names, **self.scope(frame.variables).names}

    def complete(self, frame: Frame, text: str, commands: list[str]) -> completion.Found:
        def follow(path: str) -> Any:
            value, values = self.evaluate(frame, path, lambda value, values: (value, values), io.StringIO())
            summaries[:] = [Summary(values)]
            return value

        summaries: list[Summary] = []
        with contextlib.suppress(Exception, NotSaved):
            if completion.may_be_inside_value(text):
                found = completion.inside_value(text, follow, lambda value: summaries[0].keys_of(value))
                if found:
                    return found
            assigned = [name for name in self._names.get((id(frame), id(self.values)), ()) if name != "__builtins__"]
            names = [*self.saved_names(frame), *assigned, *vars(builtins)]
            return completion.last_word(text, names, commands)
        return len(text), []


def error_line(error: Stack) -> str:
    return f"{error.name.removeprefix('__main__.')}: {error.message}".removesuffix(": ")


def _at(items: list[Any], number: int | None) -> list[Any]:
    """A list with the item at this index. Empty if there is no such item."""
    return items[number : number + 1] if number is not None and number >= 0 else []
