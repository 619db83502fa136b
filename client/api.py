"""raydbg.Client: all that the commands do, for scripts."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Callable, TypeVar

from ..common import formats, limits
from ..common.errors import BadInput, RaydbgError
from ..protocol import messages as m
from ..protocol import operations
from ..protocol.ls_entry import Entry
from ..protocol.operations import Op
from ..protocol.selectors import Selector
from .core.brokers.broker_set import BrokerSet
from .core.brokers.view import View, load_view, ranks_asked_together
from .core.formatting import candidates
from .core.routes.route import Route, resolve

if TYPE_CHECKING:
    from ..protocol.armed import ArmedItem
    from ..protocol.features.snapshots import Listed
    from .core.armed.status import Armed
    from .core.processes.job_list import Job
    from .core.processes.process_list import ProcessList
    from .core.sessions.session import Session
    from .features.breakpoints.log_stream import LogStream
    from .features.diff.comparison import Comparison
    from .features.memory.asking import Memory
    from .features.profile.asking import Profile
    from .features.rescue.checkpointing import Saved
    from .features.rescue.outcome import Reloaded
    from .features.snapshots.contents import Contents
    from .features.snapshots.session import SnapshotSession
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

    def only(self, selector: str | None, *, wait: bool = False) -> Entry:
        entries = candidates.to_attach_to(self.ls(selector, wait=1 if wait else None))
        if len(entries) != 1:
            raise self.no_single_match(selector, entries)
        return entries[0]

    def no_single_match(self, selector: str | None, entries: list[Entry]) -> RaydbgError:
        return candidates.no_single_match(selector, entries)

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
    ) -> list[m.Group]:
        """Evaluate on every matching pause at once. Equal answers come as one group, the largest first.

        With `running`, also in processes that are not paused, without stopping them. `frame` then names the function
        whose variables are meant, or "<module>" for the globals, and `thread` the thread.
        """
        if (frame or thread) and not running:
            raise BadInput("--frame and --thread go with --running; add it")
        if len(expression) > limits.OUTPUT_CHARS:
            raise BadInput(f"an expression has at most {limits.OUTPUT_CHARS:,} characters; import the code instead")
        if not running:
            return self.call(operations.EVAL, expression, selector, deadline=deadline, brief=brief)
        from .core.processes import running as commands

        commands.check_expression(expression)
        with self._reporting_left_out(selector, deadline) as process_list:
            return commands.evaluate(self, process_list, operations.Expression(expression, frame, thread))

    def pause(self, selector: str, *, deadline: float = 10.0) -> list[m.Group]:
        """Stop running processes at their next line of the user's code. A job's ranks stop at the same step."""
        from .core.processes import running

        parsed = Selector(selector)
        if (
            parsed.may_be_id
            and self.scan()
            and any(entry.id == parsed.text for entry in self.ls(selector, running=True))
        ):
            return running.pause_linked(self, selector, [parsed.text], deadline)  # It has a link.
        with self._reporting_left_out(selector, deadline) as process_list:
            return running.pause(self, process_list)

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
        file = None if output is None else pictures.checked(output)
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
        deadline: float = 10.0,
    ) -> Armed:
        """Stop a running job's processes at FILE:LINE or a function: each `hits` times, or with 0 every time."""
        from .core.armed import setting

        return self._arm(setting.new_item(location, on, condition, hits, seconds=duration), on, deadline)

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
            if not (ahead.has_no_ranks_yet(process_list) and asking.is_waiting(self, job)):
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
        from .features.rescue import asking, reloading
        from .features.rescue import files as sent

        reload = Reload(asking.new_id(), sent.named(files) if undo else sent.read(files), undo=undo)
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
            raise self.no_single_match(selector, pauses)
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
        from .core.processes import running
        from .features.diff import comparing

        locations.check_expression(expression, "the expression")
        with self._reporting_left_out(selector, min(deadline, 10.0)) as process_list:
            process_list.deadline = deadline
            return comparing.compare(
                process_list, running.one_of_each_process(self, process_list, "compare"), expression.strip()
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
                raise self.no_single_match(selector, entries)
            call.ids = [entry.id for entry in entries]
        if op is operations.EVAL:
            call.together = ranks_asked_together(self, parsed.text)
        groups = self.fan_out(call)
        if not groups and call.running:
            raise RaydbgError(f"no process with a link matches {selector!r}; see what there is with: raydbg jobs")
        if not groups:
            raise self.no_single_match(selector, [])
        return groups
