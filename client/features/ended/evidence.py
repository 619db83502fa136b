"""Says what a job's snapshots and notes show of its end: who failed first, and what the others were doing."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter
from collections.abc import Sequence

from ....common.formats import format_duration, name_ranks
from ....common.signals import signal_name
from ....common.text import clip
from ....protocol.features import snapshots
from ....protocol.features.snapshots import Listed
from ....protocol.ls_entry import Entry
from . import outlived
from .past_jobs import COMPLETED, PastJob

_TOGETHER_SECONDS = 180.0  # Between one snapshot of a failure and the next.
_AT_THE_END_SECONDS = 120.0
_SIGKILL = 9
_FAULTS = (4, 7, 8, 11)  # Signals that neither Slurm nor a peer's end brings about.
_MOST_LINES, _BRIEF_CHARS = 10, 100
_WHERE_GLOO_RAISED = re.compile(r"\[\S*/gloo/\S*\] ")
# An error that says no more than that another process has gone.
_PEER_HAS_GONE = re.compile(
    r"Connection (closed|reset) by peer|Broken pipe|remote process exited|^DistNetworkError|^BrokenProcessPool"
    r"|^(ActorDied|RayActor|WorkerCrashed|NodeDied)Error|node (was )?running low on memory|DataLoader worker \(pid"
)
_DOING = {
    snapshots.STILL: "stood still in",
    snapshots.COLLECTIVE: "waited in a collective in",
    snapshots.RUNNING: "was running, in",
}
_RAYS_DEATHS = {
    "memory": "Ray's memory monitor killed {}.",
    "node": "The node died under {}.",
    "signal": "The process of {} died with no exception, as from a signal.",
}


@dataclasses.dataclass
class Evidence:
    sentences: list[str] = dataclasses.field(default_factory=list)
    best: Listed | None = None  # The snapshot to open first.
    suspect: Entry | None = None
    ran_out_of_memory: bool = False  # Slurm or Ray says so.
    may_have_run_out: bool = False  # It was killed just as it was near its limit.


def of(job: PastJob) -> Evidence:
    """The job's end comes first, and then what it has outlived, which may still be the cause of that."""
    earlier = [snapshot for snapshot in job.snapshots if outlived.snapshot(job, snapshot.header)]
    lacking = _steps_that_lacked_memory(job)
    has_another_end = job.state in (COMPLETED, "timeout", "node_fail", "preempted")
    survived = [step for step in lacking if has_another_end or outlived.step(job, step) or outlived.long_ago(job, step)]
    at_the_end = dataclasses.replace(job, snapshots=[one for one in job.snapshots if one not in earlier])
    found = _of_the_end(at_the_end, lacks_memory=lacking != survived or _is_said_to_lack_memory(job))
    before = dataclasses.replace(job, snapshots=earlier)
    errors = _last_of(before, snapshots.EXCEPTION)
    errors = (_own(errors) or errors)[:1]
    in_memory = sorted(_last_of(before, snapshots.MEMORY), key=_interest_in_memory)[:1] if survived else []
    found.sentences += [_on_outlived(error) for error in errors]
    found.sentences += [f"Earlier, step {step} ran out of memory, and the job went on." for step in survived[-1:]]
    found.sentences += [_on_memory(job, snapshot) for snapshot in in_memory]
    found.best = found.best or next(iter([*errors, *in_memory]), None)
    return found


def _of_the_end(job: PastJob, *, lacks_memory: bool) -> Evidence:
    errors, hangs, in_memory, at_time_limit = (
        _last_of(job, cause) for cause in (snapshots.EXCEPTION, snapshots.HANG, snapshots.MEMORY, snapshots.TIME_LIMIT)
    )
    if job.state == COMPLETED:
        in_memory = []
    if job.state == COMPLETED or (job.slurm is not None and job.state != "timeout"):
        at_time_limit = []  # The limit was extended, or something else came first.
    in_memory.sort(key=_interest_in_memory)
    at_time_limit.sort(key=_oddness)
    found = Evidence(ran_out_of_memory=lacks_memory)
    killed, signal, found.suspect = _killed(job, errors)
    own_errors = _own(errors)
    if own_errors and (not killed or (own_errors[0] is errors[0] and _may_have_ended_peers(job, own_errors[0]))):
        killed, signal, found.suspect = [], 0, None
    first = None if killed else next(iter(own_errors or errors), None)
    is_recent = any(_is_at_the_end(job, snapshot) for snapshot in in_memory)
    is_unexplained = job.slurm is None and not own_errors and not at_time_limit and job.state != "cancelled"
    found.may_have_run_out = is_recent and (signal == _SIGKILL or is_unexplained or _was_sigkilled(job))
    on_memory = [_on_memory(job, snapshot) for snapshot in in_memory]
    is_about_memory = found.ran_out_of_memory or found.may_have_run_out
    found.sentences = [
        *killed,
        *(on_memory if is_about_memory else []),
        *_on_errors(job, first, errors, is_only_an_echo=not own_errors),
        *(f"{_who(hang.entry)} hung in {hang.header.place}{_when(job, hang)}. {_open(hang)}" for hang in hangs),
        *_on_time_limit(at_time_limit),
        *([] if is_about_memory else on_memory[:1]),
    ]
    in_order = [*(in_memory if is_about_memory else []), *own_errors, *at_time_limit, *hangs, *errors, *in_memory]
    found.best = next(iter(in_order or job.snapshots[::-1]), None)
    if found.best is not None and not in_order:
        found.sentences.append(f"The last snapshot is of {_name(found.best.entry)}. {_open(found.best)}")
    is_odd = found.best is not None and found.best.header.slot.startswith((snapshots.STILL, snapshots.MEMORY))
    if found.suspect is None and found.best is not None and (is_odd or found.best in own_errors):
        found.suspect = found.best.entry
    return found


def _own(errors: Sequence[Listed]) -> list[Listed]:
    return [error for error in errors if not _PEER_HAS_GONE.search(error.entry.exception or "")]


def _may_have_ended_peers(job: PastJob, error: Listed) -> bool:
    """An error outside srun has nothing to do with the death of one of srun's tasks."""
    return job.slurm is None or bool(job.killed) or "slurm.step_id" in error.entry.labels


def _last_of(job: PastJob, cause: str) -> list[Listed]:
    """The snapshots of the last such trouble. A job may have lived through earlier ones."""
    found: list[Listed] = []
    for snapshot in job.snapshots:
        header = snapshot.header
        if header.cause == cause and not header.was_survivable:
            is_later = found and header.happened_at > found[-1].header.happened_at + _TOGETHER_SECONDS
            is_rerun = found and cause != snapshots.MEMORY and header.run_began_at > found[-1].header.happened_at
            found = [snapshot] if is_later or is_rerun else [*found, snapshot]
    return found[:_MOST_LINES]


def _interest_in_memory(snapshot: Listed) -> tuple[bool, float]:
    return "grows by" not in snapshot.header.summary, -snapshot.header.happened_at


def _doing(snapshot: Listed) -> str:
    return snapshot.header.slot.rstrip("0123456789")


def _oddness(snapshot: Listed) -> tuple[int, bool, int]:
    """Under DDP, the ranks that wait stand still too, in torch's backward pass."""
    order = [*_DOING, _doing(snapshot)].index(_doing(snapshot))
    return order, "/torch/" in snapshot.entry.file, snapshot.entry.rank or 0


def _is_said_to_lack_memory(job: PastJob) -> bool:
    if job.ray is not None:
        since = (job.ended_at or 0) - _AT_THE_END_SECONDS
        return job.state not in (COMPLETED, "cancelled") and any(
            death.cause == "memory" and death.at > since for death in job.ray.deaths
        )
    return job.state == "out_of_memory"


def _steps_that_lacked_memory(job: PastJob) -> list[str]:
    if job.slurm is None:
        return []
    on_record = [step.id for step in job.slurm.steps if step.state == "OUT_OF_MEMORY"]
    return list(dict.fromkeys([*on_record, *(job.slurm.log.out_of_memory if job.slurm.log else [])]))


def _was_sigkilled(job: PastJob) -> bool:
    record = job.slurm
    return record is not None and job.state == "failed" and _SIGKILL in (record.signal, record.status % 128)


def _killed(job: PastJob, errors: Sequence[Listed]) -> tuple[list[str], int, Entry | None]:
    """Sentences on a process that died with no exception, with its signal and its entry where those are known."""
    failed = {(error.entry.host, error.entry.pid) for error in errors}
    for note in job.killed[-1:]:
        if (note.entry.host, note.entry.pid) not in failed:
            return [f"{_who(note.entry)} went first: {_by(note.signal)}"], note.signal, note.entry
    log = job.slurm.log if job.slurm else None
    if log is not None and log.signal:
        entry = Entry("", job.name, "ended", host=log.killed_on, job=job.id)
        entry.rank = int(log.killed_tasks) if log.killed_tasks.isdecimal() else None
        tasks = name_ranks(log.killed_tasks).replace("rank", "task")
        return [f"srun's {tasks}, on {log.killed_on}, went first: {_by(log.signal)}"], log.signal, entry
    last = [step for step in (job.slurm.steps if job.slurm else []) if step.id.isdecimal()][-1:]
    if last and last[0].signal in _FAULTS:
        return [f"A task of step {last[0].id} went first: {_by(last[0].signal)}"], last[0].signal, None
    if job.ray is not None:
        deaths = [death for death in job.ray.deaths if death.at > (job.ended_at or 0) - _AT_THE_END_SECONDS]
        sentences = [
            _RAYS_DEATHS[death.cause].format(f"{death.name} (pid {death.pid} on {death.host})") for death in deaths
        ]
        if job.ray.state == "KILLED":
            sentences.append("Its driver died with no goodbye to Ray, as from a signal.")
        return sentences, 0, None
    return [], 0, None


def _by(signal: int) -> str:
    return f"it was killed by {signal_name(signal)}, at which no process can save a snapshot."


def _on_errors(job: PastJob, first: Listed | None, errors: Sequence[Listed], *, is_only_an_echo: bool) -> list[str]:
    sentences = []
    for error in sorted(errors, key=lambda error: error is not first):
        message = _message(error) if error is first else clip(_message(error), _BRIEF_CHARS)
        what = f"in {error.header.place}{_when(job, error)}, with {message.removesuffix('.')}."
        if error is not first:
            sentences.append(f"Then {_name(error.entry)} failed {what} {_open(error)}")
        elif is_only_an_echo:
            sentences.append(f"{_who(error.entry)} failed {what} {_open(error)}")
            sentences.append("That error only says that another process had gone, which left no snapshot of an error.")
        else:
            sentences.append(f"{_who(error.entry)} failed{' first' if errors[1:] else ''} {what} {_open(error)}")
    most = snapshots.KEPT_OF_A_KIND
    if any(number >= most for number in Counter(error.header.place for error in errors).values()):
        sentences.append(f"More may have failed: of those that fail on one line, only the earliest {most} are kept.")
    return sentences


def _on_outlived(error: Listed) -> str:
    will_restart = snapshots.WILL_RESTART in error.entry.labels
    then = "torchrun still had restarts left" if will_restart else "The job went on"
    return (
        f"Earlier, {_name(error.entry)} failed in {error.header.place}, with {_message(error)}. {then}. {_open(error)}"
    )


def _message(error: Listed) -> str:
    return _WHERE_GLOO_RAISED.sub("", error.entry.exception or "an error").removesuffix(".")


def _on_memory(job: PastJob, snapshot: Listed) -> str:
    before = format_duration((job.ended_at or 0) - snapshot.header.happened_at)
    when = f", {before} before the end" if job.slurm or job.ray else ""
    return f"From {_name(snapshot.entry).rstrip(',')}{when}: {snapshot.header.summary} {_open(snapshot)}"


def _on_time_limit(found: Sequence[Listed]) -> list[str]:
    rows = [
        f"  {_who(one.entry)} {_DOING.get(_doing(one), 'was in')} {one.header.place}. {_open(one)}" for one in found
    ]
    return ["Shortly before the time limit, with one process saved for each place:", *rows] if rows else []


def _is_at_the_end(job: PastJob, snapshot: Listed) -> bool:
    return snapshot.header.happened_at > (job.ended_at or 0) - _AT_THE_END_SECONDS


def _when(job: PastJob, snapshot: Listed) -> str:
    if _is_at_the_end(job, snapshot):
        return ""
    return f", {format_duration((job.ended_at or 0) - snapshot.header.happened_at)} before the end"


def _name(entry: Entry) -> str:
    name = entry.name or f"pid {entry.pid}"
    return f"{name if entry.rank is None else f'rank {entry.rank}'}, on {entry.host},"


def _who(entry: Entry) -> str:
    """For the start of a sentence. A program's name keeps its case."""
    return _name(entry) if entry.rank is None else _name(entry).replace("rank", "Rank", 1)


def _open(snapshot: Listed) -> str:
    return f"[raydbg open {snapshot.entry.id}]"
