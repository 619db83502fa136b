"""Runs one line of the prompt, and holds the commands that move the thread."""

from __future__ import annotations

import bdb
import dataclasses
import sys
from functools import partial
from typing import TYPE_CHECKING

from ...protocol import commands, limits
from ...protocol.errors import RaydbgError
from .. import evaluate, frames, source, torch_adapter
from ..pause import Stop
from ..reprs import describe_error
from ..tracer import Go, Motion, Tracer
from . import completion
from .base import format_traceback
from .inspecting import Inspecting

if TYPE_CHECKING:
    from .console import Console

_CONTEXT_LINES = 3
_STYLES = {
    **dict.fromkeys(("list", "longlist", "source"), "source"),
    **dict.fromkeys(("where", "up", "down", "jump"), "stack"),
}
_RESUMING = ("next", "step", "return", "until", "continue", "jump", "remote", "get", "abort")
_ON_THE_CLIENT = ("tasks", "switch", "focus")


class Debugger(Inspecting):
    def __init__(self, console: Console) -> None:
        super().__init__(console)
        self.displays = {}
        self.nested = 0
        self.cmdqueue = [line.strip() for line in self.rcLines if line.strip() and not line.strip().startswith("#")]
        self._motion: Motion | None = None
        self._shown: Stop | None = None
        self._scripts: dict[int, list[str]] = {}
        self._hinted: set[str] = set()

    @property
    def stop(self) -> Stop:
        assert self.pause.stop is not None
        return self.pause.stop

    def close(self) -> None:
        self.breakpoints.close()

    def completions(self, text: str) -> tuple[int, list[str]]:
        return completion.complete(text, evaluate.Scope(self.frame), list(self.aliases))

    def show_stop(self, *, context: bool) -> None:
        stop, fresh = self.stop, self.stop is not self._shown
        self._shown, self.style = stop, "plain"
        self.select(stop.stack)
        script = self._scripts.get(getattr(self, "currentbp", 0), []) if fresh and stop.cause == "breakpoint" else []
        self.cmdqueue[:0] = [line for line in script if line != "silent"]
        self._set_dollars(stop)
        if "silent" in script:
            return
        self.style = "stack"
        self._show_cause(stop)
        shown = source.of_frame(self.frame)
        if context and shown.lines:
            self.message("> " + self.format_stack_entry(stop.stack[-1], "\n").partition("\n")[0])
            self.console.transcript.tell(source.excerpt(*stop.stack[-1], _CONTEXT_LINES), "context")
        else:
            self.print_stack_entry(stop.stack[-1])
            if shown.warning:
                self.error(shown.warning)
        self.style = "plain"
        self.show_displays()
        if context and (deadline := torch_adapter.deadline_note(self.pause.entry)):
            self.note(deadline)

    def _set_dollars(self, stop: Stop) -> None:
        for name in ("__return__", "_retval", "__exception__", "_exception"):
            self.dollars.pop(name, None)
        self.tb_lineno = dict(stop.stack) if stop.cause == "failure" else {}
        if stop.cause == "return":
            self.dollars.update(__return__=stop.value, _retval=stop.value)
        elif stop.cause in ("exception", "failure"):
            error = stop.value if stop.cause == "failure" else stop.value[1]
            self.dollars.update(__exception__=(type(error), error), _exception=error)

    def _show_cause(self, stop: Stop) -> None:
        if stop.header:
            self.message(stop.header)
        if stop.cause in ("call", "return"):
            self.message(f"--{stop.cause.title()}--")
        elif stop.cause == "exception":
            kind, error, traceback = stop.value
            self.message("Internal " * (kind is StopIteration and traceback is None) + describe_error(error))
        elif stop.cause == "failure":
            self.console.transcript.tell(
                f"{format_traceback(stop.stack[-30:])}{describe_error(stop.value)}\n", "traceback"
            )
            if frames.cause_of(stop.value) is not None:
                self.note("Another exception led to this one; `exceptions` lists them.")

    def execute(self, line: str) -> Motion | None:
        self._motion = None
        try:
            self.pause.interrupter.run(partial(self._dispatch, line))
        except RaydbgError as error:
            self.error(error)
        except BaseException as error:
            self.report(error)
        if self.fatal is not None:
            fatal, self.fatal = self.fatal, None
            raise fatal
        self.pause.tracer.breakpoints = self.breakpoints
        motion, self._motion = self._motion, None
        if motion is not None:
            self.forget()  # Frames hold the job's tensors.
            self._shown = None
            self.dollars.pop("_frame", None)
        return motion

    def _dispatch(self, line: str) -> None:
        if len(line) > limits.COMMAND_CHARS:
            raise RaydbgError(f"A command has at most {limits.COMMAND_CHARS:,} characters; import the code instead")
        if not line.strip():
            line = self.lastcmd
        elif "\n" not in line.strip():
            # Python 3.12's precmd would rewrite every $ its own way, even inside a string.
            line = self.precmd(line.replace("$", "\0")).replace("\0", "$")
            self.cmdqueue[:] = [each.replace("\0", "$") for each in self.cmdqueue]

        if not line.strip():
            return
        self.lastcmd = "" if "\n" in line.strip() else line
        spec, argument = commands.split(line)
        self.style = _STYLES.get(spec.name, "plain") if spec else "plain"
        if spec is None:
            self.default(argument)
        elif spec.name in _ON_THE_CLIENT:
            self.error(f"`{spec.name}` works on a line of its own, at the prompt of `raydbg attach`")
        elif not argument and spec.arguments[:1].isupper():
            self.error(f"Usage: {spec.usage}")
        else:
            word = line.strip()
            if self.console.interactive and word in self.frame.f_locals and word not in self._hinted:
                self._hinted.add(word)
                self.note(f"`{word}` is the command {spec.name}; `p {word}` prints the variable.")
            getattr(self, f"do_{spec.name}")(argument)

    def do_next(self, arg: str) -> None:
        self._motion = Motion(Go.NEXT, self.frame)

    def do_step(self, arg: str) -> None:
        self._motion = Motion(Go.STEP)

    def do_return(self, arg: str) -> None:
        self._motion = Motion(Go.RETURN, self.frame)

    def do_continue(self, arg: str) -> None:
        self._motion = Motion(Go.CONTINUE)

    def do_abort(self, arg: str) -> None:
        self._motion = Motion(Go.ABORT)

    def do_until(self, arg: str) -> None:
        here = self.stack[self.curindex][1]
        if arg and not arg.isdecimal():
            self.error(f"Error in argument: {arg!r}")
        elif arg and int(arg) <= here:
            self.error('"until" line number is smaller than current line number')
        else:
            self._motion = Motion(Go.NEXT, self.frame, int(arg or here + 1))

    def do_jump(self, arg: str) -> None:
        if self.frame is not self.stop.frame:
            self.error("You can only jump within the bottom frame")
        elif not arg.isdecimal():
            self.error("The 'jump' command requires a line number")
        elif self.stop.cause == "hook":  # Python allows a jump only at a trace event, so go to the next one.
            if int(arg) not in frames.lines_of(self.frame.f_code):
                raise RaydbgError(f"Jump failed: line {arg} has no code in this function")
            self._motion = Motion(Go.JUMP, self.frame, int(arg))
        elif failure := frames.jump(self.frame, self.stop.cause, int(arg)):
            self.error(failure)
        else:
            self.stop.stack[-1] = self.stack[-1] = self.frame, int(arg)
            self.pause.interrupter.shielded(partial(self.pause.move_to, int(arg)))
            self.print_stack_entry(self.stack[-1])

    def do_remote(self, arg: str) -> None:
        from ..ray_glue import stepping

        self.console.follow(stepping.into_next_call(self.pause))
        self._motion = Motion(Go.CONTINUE)

    def do_get(self, arg: str) -> None:
        from ..ray_glue import stepping

        self.console.follow(stepping.out_to_caller(self.pause))
        self._motion = Motion(Go.CONTINUE)

    def do_detach(self, arg: str) -> None:
        self.cmdqueue.clear()
        self.console.leave("detached")

    def do_quit(self, arg: str) -> None:
        if self.nested:
            self._motion = Motion(Go.ABORT)
        else:
            self.cmdqueue.clear()
            self.console.leave("quit")

    def do_run(self, arg: str) -> None:
        self.error("A cluster job cannot restart in place; `abort` fails this task, and `jump` runs lines again")

    def do_clear(self, arg: str) -> None:
        if arg:
            file, colon, line = arg.rpartition(":")
            super().do_clear(f"{self.lookupmodule(file) or file}:{line}" if colon else arg)
            return
        try:
            agreed = self.console.ask("Clear all breaks? ").strip().lower() in ("y", "yes")
        except EOFError:
            agreed = False
        for each in self.breakpoints.clear() if agreed else ():
            self.message(f"Deleted {each}")

    def do_commands(self, arg: str) -> None:
        try:
            number = self.get_bpbynumber(arg or len(bdb.Breakpoint.bpbynumber) - 1).number  # type: ignore[arg-type]
        except ValueError as error:
            raise RaydbgError(f"cannot set commands: {error}") from None
        script: list[str] = []
        try:
            while (line := self.console.ask("(com) ").strip()) != "end":
                script += [line] if line else []
                if (spec := commands.split(line)[0]) and spec.name in _RESUMING:
                    break
        except EOFError:
            raise RaydbgError("command definition aborted, old commands restored") from None
        self._scripts[number] = script

    def do_debug(self, arg: str) -> None:
        code = compile(arg, "<string>", "exec", dont_inherit=True)
        pause, scope = self.pause, evaluate.Scope(self.frame, self.dollars)
        outer = pause.tracer, self.prompt, self.stack, self.curindex, dataclasses.replace(pause.entry)

        def run() -> None:
            sys._getframe().f_trace = lambda *_: None  # Tells the tracer that what this frame calls is wanted.
            pause.tracer.resume(Motion(Go.STEP, lines_only=True), None)
            try:
                exec(code, scope)
            except bdb.BdbQuit:
                pass
            finally:
                pause.tracer.suspend(sys._getframe())

        self.message("ENTERING RECURSIVE DEBUGGER")
        pause.tracer, self.prompt = Tracer(pause.on_trace_stop, None), f"({self.prompt.strip()}) "
        self.nested += 1
        try:
            pause.interrupter.shielded(partial(sys.call_tracing, run, ()))
        finally:
            self.nested -= 1
            pause.tracer, self.prompt, stack, index, entry = outer
            self.select(stack)
            self.curindex, self.curframe, self.style = index, stack[index][0], "plain"
            pause.entry.file, pause.entry.function = entry.file, entry.function
            pause.interrupter.shielded(partial(pause.move_to, entry.line))
            self.message("LEAVING RECURSIVE DEBUGGER")
