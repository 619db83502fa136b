"""The prompt on a snapshot. It offers the read-only commands of a live pause."""

from __future__ import annotations

import io
import pprint
import traceback
from typing import Any

from ....common import bounded_repr, commands, limits
from ....common.errors import RaydbgError
from ....common.text import clip, excerpt, one_line
from ....protocol.features.snapshots import Stack
from ....protocol.ls_entry import place
from ....protocol.messages import Output
from . import about, stack_view
from .contents import Contents, T, Use, error_line
from .stack_view import StackView
from .stand_ins import NeedsLibrary, NotSaved, brief, showing
from .summary import Summary

_CONTEXT_LINES = 3
_KEPT_CHARS = 2 * limits.MOST_CHARS
_CUT = "\n[Output is cut at {:,} characters. `more` shows the next part.]\n"
_DIFFERENT_HERE = {
    "info": ("[EXPR]", "Summarise arrays, tensors and containers of them; alone, say what the job ran on"),
    "memory": ("", "Show what held the memory, in the snapshot of an out-of-memory error"),
    "tasks": ("", "List the threads of the snapshot"),
    "switch": ("THREAD", "Move to another thread, by its number or its name"),
    "detach": ("", "Leave"),
    "quit": ("", "Leave"),
}
_READ_ONLY = "list longlist source where up down args exceptions p pp whatis save more interact help".split()  # noqa: SIM905
OFFERED = [
    commands.Spec(*spec[:3], *_DIFFERENT_HERE.get(spec.name, spec[3:]))
    for spec in commands.COMMANDS
    if spec.name in (*_READ_ONLY, *_DIFFERENT_HERE)
]


class SnapshotSession:
    """A prompt on one snapshot. A script needs only `run`; a user interface calls `greet` and `execute`."""

    def __init__(self, contents: Contents, *, interactive: bool = False, max_chars: int = limits.OUTPUT_CHARS) -> None:
        self._max_chars = max_chars
        self.entry, self.path = contents.header.entry, contents.path
        self.prompt, self.kind = "(Pdb) ", "command"
        self.has_ended = False
        self._contents, self._interactive = contents, interactive
        self._view = StackView(contents, contents.state.threads[0], interactive=interactive)
        self._error = next(reversed(contents.state.exceptions), None)
        self._outputs: list[Output] = []
        self._last = self._unshown = ""

    def __enter__(self) -> SnapshotSession:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.has_ended = True
        self._contents.close()

    @property
    def banner(self) -> str:
        return "".join(output.text for output in self.greet())

    def run(self, line: str) -> str:
        """Run a command, and give what it prints."""
        return "".join(output.text for output in self.execute(line))

    def greet(self) -> list[Output]:
        contents, view = self._contents, self._view
        self._outputs = []
        self._say(about.headline(contents), "label")
        if self._error is not None:
            self._say(contents.traceback(view.stack, self._error).rstrip("\n"), "traceback")
        for text in filter(None, (contents.header.summary, contents.state.finding, contents.state.explanation)):
            self._say(text)
        lines = contents.lines_of(view.frame.source) if self._interactive else []
        self._say(view.place(with_line=not lines), "stack")
        if lines:
            self._outputs.append(Output(excerpt(lines, view.frame.line, _CONTEXT_LINES), "context"))
        self._warn_of_source()
        notes = about.notes(contents)
        if len(contents.state.exceptions) > 1:
            notes.append("Another exception led to this one; `exceptions` lists them.")
        if self._interactive and view.frame.library and not all(frame.library for frame in view.stack.frames):
            notes.append("This frame is a library's; `up` goes to your code.")
        self._outputs += [Output(f"{note}\n", "note") for note in notes]
        return self._outputs

    def complete(self, text: str) -> tuple[int, list[str]]:
        return self._contents.complete(self._view.frame, text, [spec.name for spec in OFFERED])

    def execute(self, line: str, *, stops_at_error: bool = False) -> list[Output]:
        if self.has_ended:
            raise RaydbgError("the snapshot has been closed")
        self._outputs = []
        parts = [line] if "\n" in line.strip() else line.split(";;")
        for part in parts:
            try:
                self._dispatch(part)
            except SystemExit:
                self._leave()
            except NotSaved as error:
                self._say(f"*** Not saved: {error}", "error")
            except RaydbgError as error:
                self._say(f"*** {error}", "error")
            except (Exception, KeyboardInterrupt) as error:
                self._say(f"*** {traceback.format_exception_only(type(error), error)[-1].strip()[:10_000]}", "error")
            self._outputs += [Output(f"({one_line(note)})\n", "note") for note in self._contents.take_notes()]
            if stops_at_error and any(output.style == "error" for output in self._outputs):
                break
        return self._outputs

    def _dispatch(self, line: str) -> None:
        if len(line) > limits.COMMAND_CHARS:
            raise RaydbgError(f"A command has at most {limits.COMMAND_CHARS:,} characters; import the code instead")
        if self.kind == "python":
            if line.strip() in ("exit", "quit"):
                self._leave()
            else:
                self._python(line)
            return
        line = line if line.strip() else self._last
        spec, argument = commands.split(line)
        if "\n" in line.strip():
            self._last = ""
        elif spec and spec.name == "list":
            self._last = "list"
        else:
            self._last = line
        offered = next((command for command in OFFERED if spec and command.name == spec.name), None)
        if spec is None:
            self._python(argument)
        elif offered is None:
            is_variable = line.strip() in self._contents.saved_names(self._view.frame)
            hint = f"`p {line.strip()}` prints the variable" if is_variable else "`help` lists what works here"
            raise RaydbgError(f"`{spec.name}` needs a live process, and this is a snapshot; {hint}")
        elif not argument and offered.arguments[:1].isupper():
            raise RaydbgError(f"Usage: {offered.usage}")
        else:
            getattr(self, f"_do_{spec.name}")(argument)

    def _say(self, text: str, style: str = "plain", *, ending: str = "\n") -> None:
        shown, rest = text[: self._max_chars], text[self._max_chars :]
        if rest:
            self._outputs += [Output(shown, style), Output(_CUT.format(self._max_chars), "cut")]
            self._unshown = rest
        else:
            self._outputs.append(Output(shown + ending, style))

    def _evaluate(self, source: str, use: Use[T]) -> T:
        printed = io.StringIO()
        try:
            return self._contents.evaluate(self._view.frame, source, use, printed, self._error)
        finally:
            if printed.tell():
                self._say(printed.getvalue(), ending="")

    def _python(self, source: str) -> None:
        text = self._evaluate(source, lambda value, _: None if value is None else _shown(value))
        if text is not None:
            self._say(text)

    def _select(self, stack: Stack) -> None:
        self._view = StackView(self._contents, stack, interactive=self._interactive)
        self._say(self._view.place(), "stack")

    def _warn_of_source(self) -> None:
        if (source := self._contents.source_of(self._view.frame)) and source.warning:
            self._say(f"*** {source.warning}", "warning")

    def _leave(self, argument: str = "") -> None:
        self.has_ended = self.kind == "command"
        self.prompt, self.kind = "(Pdb) ", "command"

    _do_quit = _do_detach = _leave

    def _do_p(self, argument: str) -> None:
        self._say(self._evaluate(argument, lambda value, _: _shown(value)))

    def _do_pp(self, argument: str) -> None:
        self._say(self._evaluate(argument, lambda value, _: _pretty(value)))

    def _do_whatis(self, argument: str) -> None:
        self._say(f"<class '{self._evaluate(argument, lambda value, values: Summary(values).type_of(value))}'>")

    def _do_info(self, argument: str) -> None:
        if argument:
            self._say(self._evaluate(argument, lambda value, values: Summary(values).describe(value)))
        else:
            self._say(about.in_full(self._contents))

    def _do_memory(self, argument: str) -> None:
        if not self._contents.state.explanation:
            hint = (
                "; `p memory` prints the variable" if "memory" in self._contents.saved_names(self._view.frame) else ""
            )
            raise RaydbgError(f"Only the snapshot of an out-of-memory error has a table of memory{hint}")
        self._say(self._contents.state.explanation)

    def _do_args(self, argument: str) -> None:
        saved = self._contents.scope(self._view.frame.variables).names
        for name in self._view.frame.arguments:
            shown = brief(self._contents.values(saved[name]), _KEPT_CHARS) if name in saved else "*** undefined ***"
            self._say(f"{name} = {shown}")

    def _do_save(self, argument: str) -> None:
        from ...core.sessions.download import Download
        from . import export

        def save(value: Any, values: Any) -> list[Output]:
            download = Download(argument)
            try:
                return export.save(value, values, download)
            finally:
                download.discard()

        trial = Download(argument)  # This checks the file's name before anything is evaluated.
        trial.discard()
        self._outputs += self._evaluate(trial.expression, save)

    def _do_more(self, argument: str) -> None:
        rest, self._unshown = self._unshown, ""
        if not rest:
            raise RaydbgError("There is no more output")
        self._say(rest)

    def _do_interact(self, argument: str) -> None:
        self._say("*interactive* (Ctrl-D or exit() returns to the debugger)")
        self.prompt, self.kind = ">>> ", "python"

    def _do_help(self, argument: str) -> None:
        self._say(commands.help_on(argument, OFFERED))

    def _do_where(self, argument: str) -> None:
        self._say(self._view.where(argument), "stack")

    def _do_up(self, argument: str) -> None:
        self._say(self._view.move(argument, upward=True), "stack")

    def _do_down(self, argument: str) -> None:
        self._say(self._view.move(argument, upward=False), "stack")

    def _do_list(self, argument: str) -> None:
        self._warn_of_source()
        self._say(self._view.listing(argument), "source")

    def _do_longlist(self, argument: str) -> None:
        self._warn_of_source()
        self._say(self._view.whole_function(), "source")

    def _do_source(self, argument: str) -> None:
        node = self._evaluate(argument, lambda value, values: values.node_for(value))
        files = [source.file for source in self._contents.state.sources]
        if node is None or node.file not in files:
            raise RaydbgError("A snapshot has the source of functions only, in the files that its stacks run through")
        lines = self._contents.lines_of(files.index(node.file))
        self._say(
            "\n".join(stack_view.numbered(lines, node.line, stack_view.end_of_block(lines, node.line), 0)), "source"
        )

    def _do_exceptions(self, argument: str) -> None:
        chain = self._contents.state.exceptions
        stacks = [*chain[:-1], self._contents.state.threads[0]]
        if not chain:
            raise RaydbgError("This snapshot is not of an exception, so it has none to move between")
        if not argument:
            for number, (error, stack) in enumerate(zip(chain, stacks)):
                mark = ">" if error is self._error else " "
                said = clip(one_line(error_line(error)), 77)
                self._say(f"{mark} {number if stack.frames else '-':>3} {said}")
        elif argument not in [str(number) for number, stack in enumerate(stacks) if stack.frames]:
            raise RaydbgError("No exception with a traceback has that number; `exceptions` lists them")
        else:
            self._error = chain[int(argument)]
            self._select(stacks[int(argument)])

    def _do_tasks(self, argument: str) -> None:
        for number, thread in enumerate(self._contents.state.threads):
            frames = [frame for frame in thread.frames if not frame.library] or thread.frames
            where = "".join(f"  {frame.function} at {place(frame.file, frame.line)}" for frame in frames[-1:])
            self._say(one_line(f"{'>' if thread is self._view.stack else ' '} {number:>3} {thread.name}{where}"))
        self._say("`switch NUMBER` moves to one of these threads.", "note")

    def _do_switch(self, argument: str) -> None:
        threads = enumerate(self._contents.state.threads)
        found = [thread for number, thread in threads if thread.frames and argument in (str(number), thread.name)]
        if not found:
            raise RaydbgError(
                "No thread has that number or name; `tasks` lists them, and `raydbg open` opens another process"
            )
        self._select(found[0])


def _shown(value: object) -> str:
    return brief(value, _KEPT_CHARS, "exactly")


def _pretty(value: object) -> str:
    with showing():
        text, is_all = bounded_repr.joined(value, _KEPT_CHARS)
        try:
            return pprint.pformat(value) if is_all else text
        except NeedsLibrary:
            raise
        except NotSaved:  # pprint asks what each value is an instance of, and sorts keys.
            return text
