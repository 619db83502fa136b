"""The commands that look at a stopped thread."""

from __future__ import annotations

import collections
import pprint
from types import CodeType
from typing import Any

from ....common import commands
from ....common.errors import RaydbgError
from ...core.inspection import evaluate, frames, reprs, source, time_limit
from ...runtime import job
from .embedded_pdb import EmbeddedPdb
from .transcript import KEPT_CHARS

_LONGEST_CHAIN = 100


class InspectingCommands(EmbeddedPdb):
    _displays: dict[tuple[int, CodeType], dict[str, str]]  # By the id of the frame, which must be free to go.

    @property
    def _frame_key(self) -> tuple[int, CodeType]:
        return id(self.frame), self.frame.f_code

    def default(self, line: str) -> None:
        value = evaluate.run(self.frame, line, self.dollars)
        if value is not None:
            self.show(value)

    def do_p(self, arg: str) -> None:
        self.show(self.value_of(arg))

    def do_pp(self, arg: str) -> None:
        value = self.value_of(arg)
        text, whole = reprs.bounded(value, 2 * KEPT_CHARS)
        self.message(time_limit.run(lambda: _pretty(value)) if whole and reprs.NOT_READ not in text else text)

    def do_args(self, arg: str) -> None:
        values = self.curframe_locals
        for name in frames.arguments_of(self.frame.f_code):
            self.message(
                f"{name} = {self.brief(values[name], 2 * KEPT_CHARS) if name in values else '*** undefined ***'}"
            )

    def do_info(self, arg: str) -> None:
        from . import summary

        text, measurements = summary.describe(self.value_of(arg))
        self.message(text)
        if measurements.tensors:
            self.front.send(measurements)

    def do_save(self, arg: str) -> None:
        """The client has taken FILE off the line."""
        from . import export

        export.send(self.value_of(arg), self.front.send)

    def do_more(self, arg: str) -> None:
        if not self.front.transcript.more():
            self.error("There is no more output")

    def do_retval(self, arg: str) -> None:
        if "__return__" in self.dollars:
            self.show(self.dollars["__return__"])
        else:
            self.error("Not yet returned!")

    def do_display(self, arg: str) -> None:
        shown = self._displays.setdefault(self._frame_key, {})
        if arg:
            try:
                evaluate.Snippet(arg, expression=True)
            except SyntaxError as error:
                raise RaydbgError(f"Unable to display {arg}: SyntaxError: {error.msg}") from None
            shown[arg] = self._displayed(arg)
            self.message(f"display {arg}: {shown[arg]}")
        else:
            self.message("Currently displaying:" if shown else "No expression is being displayed")
            for expression, text in shown.items():
                self.message(f"{expression}: {text}")

    def do_undisplay(self, arg: str) -> None:
        if not arg:
            self._displays.pop(self._frame_key, None)
        elif self._displays.get(self._frame_key, {}).pop(arg, None) is None:
            self.error(f"not displaying {arg}")

    def show_displays(self) -> None:
        shown = self._displays.get(self._frame_key, {})
        for expression, old in shown.items():
            shown[expression] = new = self._displayed(expression)
            if new != old:
                self.message(f"display {expression}: {new}  [old: {old}]")

    def _displayed(self, expression: str) -> str:
        try:
            return self.brief(self.value_of(expression), 2000)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) or evaluate.must_propagate(error):
                raise
            return f"** raised {type(error).__name__}: {error} **"

    def do_interact(self, arg: str) -> None:
        scope = evaluate.Scope(self.frame, self.dollars)
        self.message("*interactive* (Ctrl-D or exit() returns to the debugger)")
        while self.fatal is None:
            try:
                line = self.front.ask(">>> ", "python")
            except EOFError:
                return
            try:
                if line.strip() in ("exit", "quit"):
                    return
                if (value := evaluate.run_in(scope, line)) is not None:
                    self.show(value)
            except BaseException as error:
                if isinstance(error, SystemExit) and not evaluate.must_propagate(error):
                    return
                self.report(error)

    def do_exceptions(self, arg: str) -> None:
        stop = self.pause.stop
        assert stop is not None
        chain = _chain(stop.failure)
        if not chain:
            self.error("This pause is not a post-mortem, so it has no exceptions to move between")
        elif not arg:
            for number, error in enumerate(chain):
                mark = ">" if error is self.dollars.get("_exception") else " "
                self.message(f"{mark} {number if error.__traceback__ else '-':>3} {self.brief(error, 77)}")
        elif not arg.isdecimal() or int(arg) >= len(chain) or chain[int(arg)].__traceback__ is None:
            self.error("No exception with a traceback has that number; `exceptions` lists them")
        else:
            error = self.dollars["_exception"] = chain[int(arg)]
            self.select(frames.trimmed(frames.traceback_entries(error.__traceback__)))
            self.style = "stack"
            self.print_stack_entry(self.stack[self.curindex])

    def do_list(self, arg: str) -> None:
        if self._has_source():
            super().do_list(arg)

    def do_longlist(self, arg: str) -> None:
        if self._has_source():
            super().do_longlist(arg)

    def do_source(self, arg: str) -> None:
        code = getattr(self.value_of(arg), "__code__", None)
        if code is not None and (warning := source.of(code).warning):
            self.warn(warning)
        super().do_source(arg)

    def _has_source(self) -> bool:
        lines, warning = source.of_frame(self.frame)
        if not lines:
            self.error(warning or "This code has no source")
        elif warning:
            self.warn(warning)
        return bool(lines)

    def do_help(self, arg: str) -> None:
        self.message(commands.help_on(arg, commands.COMMANDS))


def _pretty(value: object) -> str:
    """Pretty-print the value. Our copy of pprint knows only our copies of `collections`' classes, so add the job's."""
    layouts = vars(pprint.PrettyPrinter)["_dispatch"]
    for name in ("ChainMap", "Counter", "UserDict", "UserList", "UserString"):
        if isinstance(jobs_class := job.peek("collections", name), type):
            layouts[jobs_class.__repr__] = layouts[getattr(collections, name).__repr__]
    return pprint.pformat(value)


def _chain(error: Any) -> list[BaseException]:
    chain: list[BaseException] = []
    while error is not None and len(chain) < _LONGEST_CHAIN and not any(error is seen for seen in chain):
        chain.insert(0, error)
        error = frames.cause_of(error)
    return chain
