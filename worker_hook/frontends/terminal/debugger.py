"""Runs one line of the prompt, and holds the commands that move the thread."""

from __future__ import annotations

import sys
from functools import partial
from types import FrameType

from ....common import commands, limits
from ....common.errors import RaydbgError
from ....protocol.operations import RetryOptions
from ...core.inspection import evaluate, frames, source
from ...core.inspection.reprs import describe_error
from ...core.pausing.pause import Pause
from ...core.tracing.step_plan import StepKind, StepPlan
from ...core.tracing.stop import Cause, Stop
from ...cpython import code_objects
from ...integrations import describe
from ...runtime import registry
from . import completion
from .breakpoint_commands import BreakpointCommands
from .embedded_pdb import format_traceback
from .front import Prompt, RemoteSteps
from .inspecting import InspectingCommands
from .stack_commands import StackCommands

_CONTEXT_LINES = 3
_STYLES = {
    **dict.fromkeys(("list", "longlist", "source"), "source"),
    **dict.fromkeys(("where", "up", "down", "jump"), "stack"),
}
_SHOW_PLACE = "(show the place)"  # A placeholder in the queue of commands. Only this very object counts.
_ON_THE_CLIENT = ("tasks", "switch", "focus", "jobbreak", "reload")


class Debugger(InspectingCommands, StackCommands, BreakpointCommands):
    def __init__(self, pause: Pause, front: Prompt, remote_steps: RemoteSteps) -> None:
        super().__init__(pause, front)
        self.open_breakpoints()
        self._remote_steps = remote_steps
        self._displays = {}
        self.tb_lineno: dict[FrameType, int] = {}
        self.nested = 0  # How many `debug` commands are under way.
        self.cmdqueue = [line.strip() for line in self.rcLines if line.strip() and not line.strip().startswith("#")]
        self._plan: StepPlan | None = None
        self._shown: Stop | None = None
        self._with_context = self._place_is_last = False
        self._hinted: set[str] = set()

    @property
    def stop(self) -> Stop:
        assert self.pause.stop is not None
        return self.pause.stop

    def completions(self, text: str) -> tuple[int, list[str]]:
        return completion.complete(text, evaluate.Scope(self.frame), list(self.aliases))

    def show_stop(self, *, context: bool, run_commands: bool) -> None:
        """Show the stop. Without `run_commands`, a breakpoint's `commands` are left out: they might resume at once."""
        stop = self.stop
        is_new = stop is not self._shown
        if is_new:
            self.pause.before_leaving_stop(self._let_go_of_stop)
        self._shown = stop
        self.style = "plain"
        self.select(stop.stack + stop.raised_in, len(stop.stack) - 1)
        script = self.note_hit(stop) if is_new else []
        script = (script if run_commands else []) + stop.commands
        stop.commands = []
        self._set_dollars(stop)
        self._with_context = context
        # Newer pdbs show the place only once all that is queued has run, such as the rest of a line with `;;`.
        self._place_is_last = sys.version_info >= ((3, 14) if script else (3, 13))
        if "silent" not in script:
            self.style = "stack"
            self._show_cause(stop)
            if self._place_is_last:
                self.cmdqueue.append(_SHOW_PLACE)
            else:
                script.append(_SHOW_PLACE)
        self.cmdqueue[:0] = [line for line in script if line != "silent"]

    def _show_place(self) -> None:
        stop = self.stop
        context = self._with_context
        self.style = "stack"
        shown = source.of_frame(stop.frame)
        if context and shown.lines:
            self.message("> " + self.format_stack_entry(stop.stack[-1], "\n").partition("\n")[0])
            self.front.transcript.tell(shown.excerpt(stop.stack[-1][1], _CONTEXT_LINES), "context")
        else:
            self.print_stack_entry(stop.stack[-1])
            if shown.warning:
                self.warn(shown.warning)
        self.style = "plain"
        self.show_displays()
        if self.pause.entry.warning and stop.reason != "step" and context:
            self.note(f"Note: {self.pause.entry.warning}.")
        if context and stop.reason != "step" and (deadline := self.pause.deadlines.peer_limit.note()):
            self.note(deadline)

    def _let_go_of_stop(self) -> None:
        """Drop the stop's frames and errors, which hold the job's tensors."""
        self.forget()
        self._shown, self.tb_lineno = None, {}
        self.dollars.clear()

    def _set_dollars(self, stop: Stop) -> None:
        self.tb_lineno = dict(stop.stack + stop.raised_in) if stop.error is not None else {}
        self.dollars.update(stop.values)
        if stop.cause is Cause.RETURN:
            self.dollars.update(__return__=stop.returned, _retval=stop.returned)
        elif stop.error is not None:
            self.dollars.update(__exception__=(type(stop.error), stop.error), _exception=stop.error)

    def _show_cause(self, stop: Stop) -> None:
        if stop.header:
            self.message(stop.header)
        if stop.cause in (Cause.CALL, Cause.RETURN):
            self.message("--Call--" if stop.cause is Cause.CALL else "--Return--")
        elif stop.error is not None and stop.cause is Cause.EXCEPTION:
            prefix = "Internal " if stop.is_internal else ""
            self.message(prefix + describe_error(stop.error))
        elif stop.error is not None:
            self.front.transcript.tell(
                f"{format_traceback(stop.stack[-30:])}{describe_error(stop.error)}\n", "traceback"
            )
            if frames.cause_of(stop.error) is not None:
                self.note("Another exception led to this one; `exceptions` lists them.")
            if stop.retry is not None and self.front.interactive:
                self.note("Change a variable or `reload FILE`, and then `retry`. `continue` lets the error go on.")

    def execute(self, line: str, together: str = "") -> StepPlan | None:
        self._plan, self.has_failed = None, False
        try:
            self.pause.expressions.run(partial(self._dispatch, line), line, together)
        except RaydbgError as error:
            self.error(error)
        except BaseException as error:
            self.report(error)
        if self.fatal is not None:
            fatal, self.fatal = self.fatal, None
            raise fatal
        plan, self._plan = self._plan, None
        if plan is not None and _SHOW_PLACE in self.cmdqueue:
            self.cmdqueue[:] = [queued for queued in self.cmdqueue if queued != _SHOW_PLACE]
            if not self._place_is_last:
                self._show_place()
        return plan

    def _dispatch(self, line: str) -> None:
        if len(line) > limits.COMMAND_CHARS:
            raise RaydbgError(f"A command has at most {limits.COMMAND_CHARS:,} characters; import the code instead")
        if line is _SHOW_PLACE:
            self._show_place()
            return
        if not line.strip():
            line = self.lastcmd
        elif "\n" not in line.strip():
            # Python 3.12's precmd would rewrite every $ its own way, even inside a string.
            later, self.cmdqueue = self.cmdqueue, []
            try:
                line = self.precmd(line.replace("$", "\0")).replace("\0", "$")
            finally:  # What follows `;;` is next, before the rest of a script.
                self.cmdqueue = [queued.replace("\0", "$") for queued in self.cmdqueue] + later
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
            if self.front.interactive and word in self.curframe_locals and word not in self._hinted:
                self._hinted.add(word)
                self.note(f"`{word}` is the command {spec.name}; `p {word}` prints the variable.")
            self._run_command(spec.name, argument)

    def _run_command(self, name: str, argument: str) -> None:
        for feature in registry.features.values():
            if name in feature.commands:
                self.message(registry.load(feature.commands[name])([frame for frame, _ in self.stack]))
                return
        getattr(self, f"do_{name}")(argument)

    def do_next(self, arg: str) -> None:
        self._plan = StepPlan(StepKind.NEXT, self.frame)

    def do_step(self, arg: str) -> None:
        self._plan = StepPlan(StepKind.STEP)

    def do_return(self, arg: str) -> None:
        self._plan = StepPlan(StepKind.RETURN, self.frame)

    def do_continue(self, arg: str) -> None:
        self._plan = StepPlan(StepKind.CONTINUE)

    def do_retry(self, arg: str) -> None:
        if arg not in ("", "--start-over"):
            raise RaydbgError(f"Usage: {commands.BY_NAME['retry'].usage}")
        self.message(
            self.stop.try_again(RetryOptions(start_over=bool(arg), is_alone=(describe.process("").world or 1) > 1))
        )
        self._plan = StepPlan(StepKind.CONTINUE)

    def do_abort(self, arg: str) -> None:
        self._plan = StepPlan(StepKind.ABORT)

    def do_until(self, arg: str) -> None:
        here = self.stack[self.curindex][1]
        if arg and not arg.isdecimal():
            self.error(f"Error in argument: {arg!r}")
        elif arg and int(arg) <= here:
            self.error('"until" line number is smaller than current line number')
        else:
            self._plan = StepPlan(StepKind.NEXT, self.frame, int(arg or here + 1))

    def do_jump(self, arg: str) -> None:
        if self.frame is not self.stop.frame:
            self.error("You can only jump within the bottom frame")
        elif not arg.isdecimal():
            self.error("The 'jump' command requires a line number")
        elif self.stop.cause in (Cause.HOOK, Cause.CHECK, Cause.RETURNED):
            # Python allows a jump only at a trace event, so go to the next one.
            if int(arg) not in code_objects.lines_of(self.frame.f_code):
                raise RaydbgError(f"Jump failed: line {arg} has no code in this function")
            self._plan = StepPlan(StepKind.JUMP, self.frame, int(arg))
        elif failure := self.pause.jump(int(arg)):
            self.error(failure)
        else:
            self.stack[self.curindex] = self.stop.stack[-1]
            self.print_stack_entry(self.stack[self.curindex])

    def do_remote(self, arg: str) -> None:
        self.front.follow(self._remote_steps.into_next_call(self.pause.entry))
        self._plan = StepPlan(StepKind.CONTINUE)

    def do_get(self, arg: str) -> None:
        self.front.follow(self._remote_steps.out_to_caller(self.pause.entry))
        self._plan = StepPlan(StepKind.CONTINUE)

    def do_detach(self, arg: str) -> None:
        self.cmdqueue.clear()
        self.front.leave("detached")

    def do_quit(self, arg: str) -> None:
        if self.nested:
            self._plan = StepPlan(StepKind.ABORT)
        else:
            self.cmdqueue.clear()
            self.front.leave("quit")

    def do_run(self, arg: str) -> None:
        self.error("A cluster job cannot restart in place; `abort` fails this task, and `jump` runs lines again")

    def do_debug(self, arg: str) -> None:
        code = compile(arg, "<string>", "exec", dont_inherit=True)
        scope = evaluate.Scope(self.frame, self.dollars)
        prompt, stack, index = self.prompt, self.stack, self.curindex
        self.message("ENTERING RECURSIVE DEBUGGER")
        self.prompt = f"({prompt.strip()}) "
        self.nested += 1
        try:
            self.pause.step_through(code, scope.as_globals())
        finally:
            self.nested -= 1
            self.select(stack, index)
            self.pause.before_leaving_stop(self._let_go_of_stop)
            self.prompt, self.style = prompt, "plain"
            self.message("LEAVING RECURSIVE DEBUGGER")
