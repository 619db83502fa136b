"""raydbg.Client: all that the commands do, for scripts."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import os
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Callable, TypeVar

from ..common import formats, limits
from ..common.errors import BadInput, ErrorCode, RaydbgError
from ..protocol import messages as m
from ..protocol import operations
from ..protocol.ls_entry import Entry
from ..protocol.operations import Op
from ..protocol.selectors import Selector
from .core.brokers.broker_set import BrokerSet
from .core.brokers.view import View, load_view, ranks_asked_together
from .core.formatting import candidates, output_file
from .core.routes.route import Route, resolve

if TYPE_CHECKING:
    from ..protocol.armed import ArmedItem
    from ..protocol.features.snapshots import Listed
    from .core.armed.status import Armed
    from .core.processes.job_list import Job
    from .core.processes.process_list import ProcessList
    from .core.sessions.script import Script
    from .core.sessions.session import Session
    from .features.breakpoints.log_stream import LogStream
    from .features.diff.comparison import Comparison
    from .features.memory.asking import Memory
    from .features.profile.asking import Profile
    from .features.report.writing import Written
    from .features.rescue.checkpointing import Saved
    from .features.rescue.outcome import Reloaded
    from .features.snapshots.contents import Contents
    from .features.snapshots.copying import Exported
    from .features.snapshots.reading import FrameView, ProcessView, Reader, Variable
    from .features.snapshots.session import SnapshotSession
    from .features.stuck.stack_tree import StackTree
    from .features.stuck.verdict import Verdict

Argument = TypeVar("Argument")


class Client(BrokerSet):
    """Reaches brokers by `address`, `ssh`, one or several `via`, or `pods`; with none, as the commands do. Thread-safe.

    Methods raise RaydbgError, or its subclass Unreachable when no broker answers.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        ssh: str | None = None,
        via: str | Sequence[str] | None = None,
        pods: str | None = None,
        namespace: str | None = None,
        remote_command: str | None = None,
        records_only: bool = False,
    ) -> None:
        given = Route.of(address, ssh, via, pods, namespace, remote_command)
        super().__init__(Route() if records_only else resolve(given), starts_brokers=not records_only)
        self._given_route = given

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ls(
        self,
        selector: str | None = None,
        *,
        running: bool = False,
        wait: int | None = None,
        timeout: float | None = None,
    ) -> list[Entry]:
        """The pauses, oldest first. With `wait`, block until a broker is up and that many match."""
        with self.view(selector, running=running, wait=wait, timeout=timeout) as view:
            return view.entries()

    def view(
        self,
        selector: str | None = None,
        *,
        running: bool = False,
        wait: int | None = None,
        timeout: float | None = None,
    ) -> View:
        """Like `ls`, as an object. With `wait` (0 will do), it stays current until it is closed."""
        return load_view(self, selector, running=running, wait=wait, timeout=timeout)

    def attach(self, selector: str | Entry | None = None, *, observe: bool = False, steal: bool = False) -> Session:
        """Open a prompt on the one pause that matches. With no selector, wait for one."""
        from .core.sessions.session import Session

        entry = selector if isinstance(selector, Entry) else self.only(selector, wait=selector is None)
        session = Session(self, entry, m.Attach(mode="observe" if observe else "terminal", steal=steal))
        if not observe:
            session.banner = session.read()
        return session

    def run(
        self,
        selector: str,
        *commands: str,
        group: bool = False,
        timeout: float = math.inf,
        max_chars: int = limits.OUTPUT_CHARS,
    ) -> Script:
        """Run commands of the prompt on one pause, or with `group` on all that match. The first that fails raises."""
        from .core.sessions import script
        from .core.sessions.conversation import Conversation

        entries = (group and candidates.to_attach_to(self.ls(selector))) or [self.only(selector)]
        request = m.Attach(stops_at_error=True, max_chars=formats.checked_max_chars(max_chars))
        done, deadline = script.Script(entries[0]), time.monotonic() + timeout
        with contextlib.closing(Conversation(self, entries, request, group=len(entries) > 1)) as conversation:
            script.run(conversation, script.Lines(commands), done, give_up=lambda: time.monotonic() > deadline)
        done.check()
        if time.monotonic() > deadline:
            raise RaydbgError(f"no prompt came back in {formats.format_duration(timeout)}", ErrorCode.TIMEOUT)
        return done

    def only(self, selector: str | None, *, wait: bool = False) -> Entry:
        entries = candidates.to_attach_to(self.ls(selector, wait=1 if wait else None))
        if len(entries) != 1:
            raise candidates.no_single_match(selector, entries)
        return entries[0]

    def check_one_job(self, selector: str, verb: str) -> None:
        """Raise RaydbgError if the pauses that match are of several jobs, and the selector does not name those."""
        from .core.processes import job_list

        job_list.check_one_job(Selector(selector), self.ls(selector), verb)

    def resume(self, selector: str, *, mute: bool = False, job_wide: bool = False) -> list[m.Group]:
        """Continue the pauses. `mute` silences their breakpoints in those processes, `job_wide` in all."""
        if job_wide:
            for site in {entry.site for entry in self.ls(selector)}:
                self.set_rule(m.Rule(*site))
        return self.call(operations.CONTINUE, operations.ContinueOptions(mute=mute or job_wide), selector)

    def eval(
        self,
        selector: str,
        expression: str,
        *,
        deadline: float = 10.0,
        brief: bool = False,
        running: bool = False,
        frame: str = "",
        thread: str = "",
        max_chars: int = limits.ANSWER_CHARS,
    ) -> list[m.Group]:
        """Evaluate on every matching pause at once. Equal answers come as one group, the largest first.

        With `running`, also in processes that are not paused, without stopping them. `frame` then names the function
        whose variables are meant, or "<module>" for the globals, and `thread` the thread. A group whose value is longer
        than `max_chars` is `cut`.
        """
        if (frame or thread) and not running:
            raise BadInput("--frame and --thread go with --running; add it")
        if len(expression) > limits.OUTPUT_CHARS:
            raise BadInput(f"an expression has at most {limits.OUTPUT_CHARS:,} characters; import the code instead")
        asked = operations.Expression(expression, frame, thread, formats.checked_max_chars(max_chars))
        if running:
            from .core.processes import evaluating

            evaluating.check_expression(expression)
            with self._reporting_left_out(selector, deadline) as process_list:
                groups = evaluating.evaluate(self, process_list, asked)
        else:
            groups = self.call(operations.EVAL, asked, selector, deadline=deadline, brief=brief)
        return [dataclasses.replace(group, cut=len(group.value or "") > max_chars) for group in groups]

    def pause(self, selector: str, *, deadline: float = 10.0) -> list[m.Group]:
        """Stop running processes at their next line of the user's code. A job's ranks stop at the same step."""
        from .core.processes import pausing

        parsed = Selector(selector)
        if (
            parsed.may_be_id
            and self.scan()
            and any(entry.id == parsed.text for entry in self.ls(selector, running=True))
        ):
            return pausing.pause_linked(self, selector, [parsed.text], deadline)  # It has a link.
        with self._reporting_left_out(selector, deadline) as process_list:
            return pausing.pause(self, process_list)

    def stacks(
        self,
        selector: str | None = None,
        *,
        locals: bool = False,
        deadline: float = 5.0,
        native: bool = False,
        sample: float = 0.0,
    ) -> list[m.Group]:
        """The stacks, in groups of processes that are at the same place. Each group's value is their threads, as JSON.

        With `sample`, they are watched for that many seconds, and a thread is given once for each place that it was in.
        """
        from .features.stuck import stacks

        with self._reporting_left_out(selector, deadline) as process_list:
            return stacks.take(process_list, with_locals=locals, native=native, seconds=sample)

    def stack_tree(
        self,
        selector: str | None = None,
        *,
        locals: bool = False,
        deadline: float = 5.0,
        native: bool = False,
        sample: float = 0.0,
    ) -> StackTree:
        """Like `stacks`, as the command shows them: with `render` and `to_json`, and with what Ray waits for."""
        from .features.stuck.stack_tree import StackTree

        with self.process_list(selector, deadline) as process_list:
            return StackTree(self, process_list, with_locals=locals, native=native, seconds=sample)

    def jobs(self, *, ended: bool = False, deadline: float = 5.0) -> list[Job]:
        """The user's running jobs, with the hook on or not. `ended` adds those that are pending or have just ended."""
        from .core.processes import job_list
        from .features.ended import asking

        with self._reporting_left_out(None, deadline) as process_list:
            return job_list.of(process_list) + (asking.rows(self, process_list, self.snapshots()) if ended else [])

    def why(self, selector: str | None = None, *, sample: float = 3.0, deadline: float = 5.0) -> Verdict:
        """Watch one job for `sample` seconds, and say why it is stuck or slow. Or why it is pending, or has ended."""
        from .features.memory import asking
        from .features.stuck import diagnosis

        formats.check_sample(sample)
        with self.process_list(selector, deadline) as process_list:
            if not process_list.selector.choose(process_list.entries):
                from .features.ended.asking import explain

                if (found := explain(self, process_list, self.snapshots)) is not None:
                    return diagnosis.verdict(*found, self._given_route.options())
            look_at_memory = functools.partial(asking.look, process_list, sample)
            return diagnosis.diagnose(process_list, sample, self._given_route.options(), look_at_memory)

    def memory(self, selector: str | None = None, *, sample: float = 5.0, deadline: float = 5.0) -> Memory:
        """Watch one job for `sample` seconds, and say which variables hold its memory, and what grows."""
        from .features.memory import asking

        formats.check_sample(sample)
        with self.process_list(selector, deadline) as process_list:
            return asking.examine(process_list, sample, self._given_route.options())

    def profile(
        self,
        selector: str | None = None,
        *,
        duration: float = 10.0,
        torch: bool = False,
        output: str | os.PathLike[str] | None = None,
        deadline: float = 5.0,
    ) -> Profile:
        """Sample one job for `duration` seconds, and say where its time goes. Ctrl-C gives what there is so far.

        `torch` also runs torch's profiler. `output` is a .json file for a trace, or an .html file for a flame graph.
        """
        from .features.profile import asking, pictures

        formats.check_sample(duration, "--for")
        file = None if output is None else output_file.checked(output, pictures.KINDS)
        with self.process_list(selector, deadline) as process_list:
            return asking.take(process_list, duration, with_torch=torch, output=file)

    def set_breakpoint(
        self,
        location: str,
        *,
        on: str | None = None,
        condition: str | None = None,
        hits: int = 1,
        duration: float = 3600.0,
        until_closed: bool = False,
        deadline: float = 10.0,
    ) -> Armed:
        """Stop a running job's processes at FILE:LINE or a function: each `hits` times, or with 0 every time.

        It lasts for `duration`, or with `until_closed` as long as this client, however that ends.
        """
        from .core.armed import setting

        item = setting.new_item(location, on, condition, hits, seconds=duration)
        if until_closed:
            item.seconds_left, item.ends_with_client = None, True
        return self._arm(item, on, deadline)

    def log(
        self,
        location: str,
        message: str,
        *,
        on: str | None = None,
        condition: str | None = None,
        hits: int = 0,
        deadline: float = 10.0,
    ) -> LogStream:
        """Have a running job fill in `message`, like an f-string, each time that it comes to the location.

        Iterate over the result for the lines. The logpoint is armed until the loop ends, or the result is closed.
        """
        from .core.armed import setting
        from .features.breakpoints.log_stream import LogStream

        item = setting.new_item(location, on, condition, hits, message=message)
        with self._reporting_left_out(on, deadline) as process_list:
            return LogStream(self, process_list, item)

    def catch_nan(
        self, on: str | None = None, *, fast: bool = False, duration: float = 3600.0, deadline: float = 10.0
    ) -> Armed:
        """Turn the NaN check on in a running job, until it is cleared or expires."""
        from .features.nan import check

        return self._arm(check.new_item(on, duration, fast=fast), on, deadline)

    def _arm(self, item: ArmedItem, on: str | None, deadline: float) -> Armed:
        from .core.armed import ahead, setting
        from .features.ended import asking

        with self._reporting_left_out(on, deadline) as process_list:
            job = asking.job_named_by(process_list.selector) if process_list.selector.only("job") else ""
            if item.needs_client or not (ahead.has_no_ranks_yet(process_list) and asking.is_waiting(self, job)):
                return setting.place(self, process_list, item).armed
            ahead.place(self, process_list, item, job)
        with self.process_list(on, deadline) as process_list:
            return ahead.tell_those_that_have_started(self, process_list, item)

    def breakpoints(self, *, deadline: float = 5.0) -> list[Armed]:
        """All that is armed: breakpoints, logpoints, and requests to pause that still wait."""
        from .core.armed import inventory

        return inventory.all_armed(self, deadline)

    def clear(self, which: str, *, deadline: float = 5.0) -> list[Armed]:
        """Remove what has this id, or with "all" everything. Gives what was removed."""
        from .core.armed import inventory

        return inventory.clear(self, which, deadline)

    def reload(
        self, *files: str | os.PathLike[str], on: str | None = None, undo: bool = False, deadline: float = 30.0
    ) -> Reloaded:
        """Give a running job's functions the code that is now in these files. `undo` takes the last reload back."""
        from ..protocol.features.rescue import Reload
        from .core.armed import setting
        from .features.rescue import files as sent
        from .features.rescue import reloading

        reload = Reload(setting.new_id(), sent.named(files) if undo else sent.read(files), undo=undo)
        with self._reporting_left_out(on, min(deadline, 10.0)) as process_list:
            process_list.deadline = deadline
            return reloading.Reloading(self, process_list, reload).run(lambda: self.process_list(None, 10.0))

    def retry(
        self,
        selector: str,
        *,
        start_over: bool = False,
        dry_run: bool = False,
        announce: Callable[[list[m.Group]], None] = lambda groups: None,
    ) -> list[m.Group]:
        """Run the failed statement again, in a job under raydbg.retry. Each group's value says what runs again.

        `announce` gets that before anything runs. `start_over` lets it begin a training loop again.
        """
        from .features.rescue import retrying

        if not (pauses := self.ls(selector)) or Selector(selector).is_ambiguous(pauses):
            raise candidates.no_single_match(selector, pauses)
        return retrying.retry(self, Selector(selector), pauses, operations.RetryOptions(start_over, dry_run), announce)

    def checkpoint(self, selector: str, folder: str, *names: str) -> Saved:
        """Save these variables, or the models, optimizers and schedulers in reach, in a new folder on the cluster."""
        from .features.rescue import checkpointing

        checkpoint = checkpointing.new_checkpoint(folder, names)
        with self._reporting_left_out(selector, 10.0) as process_list:
            process_list.deadline = 120.0  # For one answer. The writing itself may take any time.
            return checkpointing.save(self, process_list, checkpoint)

    def diff(self, selector: str, expression: str, *, deadline: float = 30.0) -> Comparison:
        """Which tensors of a module, state dict or other nested value differ between processes, paused or running."""
        from ..common import locations
        from .core.processes import choosing
        from .features.diff import comparing

        locations.check_expression(expression, "the expression")
        with self._reporting_left_out(selector, min(deadline, 10.0)) as process_list:
            process_list.deadline = deadline
            return comparing.compare(
                process_list, choosing.one_of_each_process(self, process_list, "compare"), expression.strip()
            )

    def snapshot(self, selector: str, *, deadline: float = 60.0) -> list[m.Group]:
        """Save paused or running processes, which stay as they are. Each group's value is a snapshot's id."""
        from .features.snapshots import saving

        with self._reporting_left_out(selector, min(deadline, 10.0)) as process_list:
            process_list.deadline = deadline  # Saving takes longer than listing.
            return saving.save(self, process_list)

    def snapshots(self, selector: str | None = None) -> list[Listed]:
        """The saved snapshots: the newest failure first, and within one failure the process that failed first."""
        from .features.snapshots import library

        return [snapshot for group in library.by_trigger(self, selector) for snapshot in group]

    def open(self, which: str | os.PathLike[str] | None = None) -> SnapshotSession:
        """The prompt on a snapshot, given its file, its id or any selector. By default, on the newest failure."""
        from .features.snapshots.session import SnapshotSession

        return SnapshotSession(self.load_snapshot(None if which is None else os.fspath(which)))

    def export(self, which: str, file: str | os.PathLike[str], *, data: bool = True) -> Exported:
        """Copy a snapshot to a file on this machine. Without `data`, the copy has no values."""
        from .features.snapshots import copying

        with contextlib.closing(self.load_snapshot(which)) as contents:
            return copying.export(contents, os.fspath(file), with_data=data)

    def frames(self, which: str, *, thread: str = "", in_full: bool = False, max_chars: int = 200) -> ProcessView:
        """The stack, source and variables of a live process or a snapshot, given a selector, an id or a file.

        As in a snapshot, none of the job's code runs, and credentials are left out. A variable gets one line, or with
        `in_full` its parts and its histogram.
        """
        with self._reading(which, [], max_chars, in_full=in_full) as reader:
            return reader.process(thread)

    def variable(
        self, which: str, path: str, *, frame: int | None = None, thread: str = "", max_chars: int = limits.ANSWER_CHARS
    ) -> tuple[Variable, FrameView]:
        """Like `frames`, for one path such as `batch["ids"]`. It also gives the frame in which that was found."""
        from .features.snapshots import paths

        with self._reading(which, [str(step.key) for step in paths.parse(path)], max_chars, in_full=True) as reader:
            return reader.at_path(path, thread, frame)

    def source(
        self,
        which: str,
        *,
        frame: int | None = None,
        thread: str = "",
        first: int | None = None,
        last: int | None = None,
    ) -> FrameView:
        """Like `frames`, for the source of one frame's function, or for these lines of its file."""
        with self._reading(which, [], limits.ANSWER_CHARS, in_full=False) as reader:
            return reader.source(thread, frame, first, last)

    def report(self, selector: str | None = None, *, output: str | os.PathLike[str]) -> Written:
        """Write one .html or .md file about a job that runs or has ended, or about one snapshot."""
        from .features.report import gathering, writing
        from .features.snapshots import library

        file = output_file.checked(output, writing.KINDS)
        commands = gathering.Commands(
            why=self.why,
            stacks=lambda job: self.stack_tree(job).groups,
            memory=lambda job: self.memory(job, sample=2.0).text,
            snapshots=lambda: library.by_trigger(self, None),
            frames=lambda which: self.frames(which, in_full=True, max_chars=2000).to_json(),
            file=lambda which: vars(self.source(which, first=1, last=5000)),
        )
        is_snapshot = selector is not None and library.names_one(self, selector)
        return writing.write(gathering.gather(commands, selector, is_snapshot=is_snapshot), file)

    @contextlib.contextmanager
    def _reading(self, which: str, named: list[str], max_chars: int, *, in_full: bool) -> Iterator[Reader]:
        """A snapshot that is named; or else a live process that matches; or else the newest snapshot that does."""
        from .features.snapshots import capturing, library
        from .features.snapshots.reading import Reader

        with contextlib.ExitStack() as stack:
            process_list = (
                None if library.names_one(self, which) else stack.enter_context(self.process_list(which, 10.0))
            )
            if process_list is not None and (
                process_list.selector.choose(process_list.entries) or not self.snapshots(which)
            ):
                contents = stack.enter_context(
                    capturing.captured(process_list, capturing.most_telling(process_list), named)
                )
            else:
                contents = stack.enter_context(contextlib.closing(self.load_snapshot(which)))
            yield Reader(contents, max_chars, in_full=in_full)

    def load_snapshot(self, which: str | None) -> Contents:
        from .features.snapshots import library

        def choose_last(listed: list[Listed], newest: Listed) -> Listed:
            from .features.ended import asking

            return asking.to_open(self, listed, newest, lambda: self.process_list(None, 5.0))

        return library.load(self, which, choose_last)

    def process_list(self, selector: str | None, deadline: float) -> ProcessList:
        from .core.processes.process_list import ProcessList

        return ProcessList(self, selector, deadline)

    @contextlib.contextmanager
    def _reporting_left_out(self, selector: str | None, deadline: float) -> Iterator[ProcessList]:
        with self.process_list(selector, deadline) as process_list:
            yield process_list
            for reason in process_list.left_out():
                self.on_gap(reason)

    def mutes(self) -> list[m.Skip]:
        """The breakpoints that are being skipped, and why."""
        with self.view("id=-") as view:
            return view.skips()

    def unmute(self, place: str) -> list[m.Rule]:
        """Let the muted or timed-out breakpoints at FILE:LINE, or with "all" every one, stop the job again."""
        muted = [skip for skip in self.mutes() if skip.why in (m.SkipReason.MUTED, m.SkipReason.TIMED_OUT)]
        chosen = Selector(place).choose(Entry("", job=skip.job, file=skip.file, line=skip.line) for skip in muted)
        if not chosen:
            raise RaydbgError(
                f"no muted breakpoint matches {place!r}; list them with: raydbg mutes", ErrorCode.NO_MATCH
            )
        rules = [m.Rule(*site, muted=False) for site in {entry.site for entry in chosen}]
        for rule in rules:
            self.set_rule(rule)
        return rules

    def set_rule(self, rule: m.Rule) -> None:
        self.ask(m.SetRule(rule=rule))

    def call(self, op: Op[Argument, Any], argument: Argument, selector: str, **options: Any) -> list[m.Group]:
        """Ask the pauses that match, through their brokers. `options` are fields of a `Call`."""
        parsed = Selector(selector)
        call = op.call(argument, selector=parsed.text, **options)
        # Whether it is an id or a name shows only among all brokers' entries together.
        if parsed.may_be_id or len(parsed.parts) > 1:
            entries = self.ls(selector, running=call.running)
            if parsed.is_ambiguous(entries):
                raise candidates.no_single_match(selector, entries)
            call.ids = [entry.id for entry in entries]
        if op is operations.EVAL:
            call.together = ranks_asked_together(self, parsed.text)
        groups = self.fan_out(call)
        if not groups and call.running:
            raise RaydbgError(f"no process with a link matches {selector!r}; see what there is with: raydbg jobs")
        if not groups:
            raise candidates.no_single_match(selector, [])
        return groups
