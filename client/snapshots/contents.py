"""An opened snapshot: its stacks and source, and Python evaluated in its frames."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import io
import re
from typing import Any

from ...protocol import completing, snapshots
from ...protocol.snapshots import Frame, Listed, Scope, Source, Stack, State
from ...transport.snapshot_file import SnapshotFile
from . import arrays, summary
from .nodes import NotSaved
from .prompt_builtins import builtins_for
from .values import Values

_DOLLAR = "_raydbg_dollar_"  # Stands for `$`, which Python does not allow in a name.
_SEE_EVERY_NAME = {"locals", "globals", "vars", "dir", "eval", "exec"}


class Contents:
    """Raises Unusable."""

    def __init__(self, path: str, shown: str = "") -> None:
        self._file = file = SnapshotFile(path, shown)
        self.path, self.header = file.shown, file.header
        self.others: list[Listed] = []  # Those that other processes saved on the same occasion.
        self._assigned: dict[int, dict[str, Any]] = {}  # By the id of a frame: what the user has set there.
        try:
            self.state = file.build(State, file.read_json(snapshots.STATE))
            if not (self.state.threads and self.state.threads[0].frames):
                raise file.damaged()
            self.values = Values(file)
        except BaseException:
            file.close()
            raise
        self.lines_of = functools.cache(self._split)

    def close(self) -> None:
        self._file.close()

    def source_of(self, frame: Frame) -> Source | None:
        return next(iter(_at(self.state.sources, frame.source)), None)

    def _split(self, number: int | None) -> list[str]:
        return [line for each in _at(self.state.sources, number) for line in each.text.removesuffix("\n").split("\n")]

    def line_at(self, frame: Frame) -> str:
        return "".join(_at(self.lines_of(frame.source), frame.line - 1)).strip()[:500]

    def scope(self, number: int | None) -> Scope:
        return next(iter(_at(self.state.scopes, number)), Scope({}, is_whole=False))

    def traceback(self, stack: Stack, error: Stack) -> str:
        rows = ["Traceback (most recent call last):"]
        for frame in stack.frames[-30:]:
            rows.append(f'  File "{frame.file}", line {frame.line}, in {frame.function}')
            rows += [f"    {line}"] if (line := self.line_at(frame)) else []
        return "\n".join([*rows, said_by(error)]) + "\n"

    def evaluate(self, frame: Frame, source: str, out: io.StringIO, error: Stack | None = None) -> Any:
        """Gives the value of a last expression. What is assigned stays, for this frame, while the snapshot is open."""
        dollars = dict(self.scope(self.state.values).names)
        if error is not None:
            dollars["_exception"] = self.scope(error.scope).names.get("exception")
        source = re.sub(r"\$(\w+)", lambda it: f"{_DOLLAR}{it[1]}" if it[1] in dollars else it[0], source)
        tree = ast.parse(source.strip() + "\n", "<stdin>")
        used = {each.id for each in ast.walk(tree) if isinstance(each, ast.Name)}
        names = self._assigned.setdefault(id(frame), {})
        saved = self.saved_names(frame)
        wanted = saved if used & _SEE_EVERY_NAME else used & saved.keys()
        names.update({name: self.values(saved[name]) for name in wanted if name not in names})
        names["__builtins__"] = given = builtins_for(self.values, names, self.scope(frame.variables).names, out)
        if used & {"np", "numpy"} and arrays.numpy() is not None:
            given.update(np=arrays.numpy(), numpy=arrays.numpy())
        given.update({_DOLLAR + name: self.values(each) for name, each in dollars.items() if _DOLLAR + name in used})
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        try:
            exec(compile(tree, "<stdin>", "exec", dont_inherit=True), names)
            if isinstance(last, ast.Expr):
                return eval(compile(ast.Expression(last.value), "<stdin>", "eval", dont_inherit=True), names)
        except NameError as missing:
            raise self._explained(missing, frame, used) from None
        return None

    def _explained(self, missing: NameError, frame: Frame, used: set[str]) -> Exception:
        name = next((each for each in used if f"'{each}'" in str(missing)), "")
        stack = next((it.frames for it in self.state.threads if any(each is frame for each in it.frames)), [])
        owners = [each for each in stack if not each.library and name in self.scope(each.variables).names]
        if owners and owners[-1] is not frame:
            return NameError(f"{missing} in this frame, but is in {owners[-1].function}(); `up` and `down` move there")
        if self.scope(frame.variables).is_whole and self.scope(frame.globals).is_whole:
            return missing
        return NotSaved(f"{missing}, or was not saved; this frame has only some of its names")

    def saved_names(self, frame: Frame) -> dict[str, Any]:
        return {**self.scope(frame.globals).names, **self.scope(frame.variables).names}

    def complete(self, frame: Frame, text: str, commands: list[str]) -> completing.Found:
        with contextlib.suppress(Exception):
            follow = functools.partial(self.evaluate, frame, out=io.StringIO())
            if completing.may_be_inside_value(text) and (
                found := completing.inside_value(text, follow, summary.keys_of)
            ):
                return found
            names = [*self.saved_names(frame), *self._assigned.get(id(frame), ()), *vars(builtins)]
            return completing.last_word(text, names, commands)
        return len(text), []


def said_by(error: Stack) -> str:
    return f"{error.name.removeprefix('__main__.')}: {error.message}".removesuffix(": ")


def _at(items: list[Any], number: int | None) -> list[Any]:
    """That one item, or none."""
    return items[number : number + 1] if number is not None and number >= 0 else []
