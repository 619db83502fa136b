"""Builds what `why` and `stacks` are given: processes with their threads, and a process list that only hands them over.

These tests meet the answers' form on the wire in `_ProcessList` alone.
"""

from __future__ import annotations

import dataclasses
import json
from types import SimpleNamespace
from typing import NamedTuple

from raydbg.client.core.processes.coverage import Coverage
from raydbg.client.features.stuck import diagnosis, stack_tree
from raydbg.common.errors import ErrorCode
from raydbg.protocol import fold, node_agent
from raydbg.protocol.features.stuck.samples import SAMPLE, Collective, Loop, Place, Sample, SampledThread
from raydbg.protocol.ls_entry import Entry
from raydbg.protocol.node_agent import RayTables
from raydbg.protocol.stacks import Frame

JOB = "4711"
RAY_JOB = "01000000"
_RAY_CLUSTER = "c1"


def code(function, line, **variables):
    """A frame of the user's code."""
    return Frame("/home/ann/job.py", line, function, locals=variables)


def library(file, function):
    return Frame(f"/venv/lib/{file}", 100, function, library=True)


def c10d(function):
    return library("torch/distributed/distributed_c10d.py", function)


def sleeping_thread(frames, waits_on, wait, *, name="MainThread", has_gil=False, **fields):
    """A thread that never woke during the sample. `waits_on` and `wait` are what the kernel says of it."""
    place = Place(frames, 1.0, asleep=True, holds_gil=has_gil)
    return SampledThread(name, [place], ran=False, waits_on=waits_on, wait=wait, **fields)


def on_a_lock(*frames, **fields):
    return sleeping_thread(list(frames), "lock", "waits on a lock", **fields)


def reading(**fields):
    return sleeping_thread([code("read_the_gate", 10)], "io", "reads the pipe /data/gate", **fields)


def holding_the_gil():
    return sleeping_thread([code("hold_the_gil", 12)], "io", "reads the pipe /data/gate", has_gil=True)


def stopped_by_a_signal():
    return sleeping_thread([code("main", 5)], "stopped", "is stopped by a signal or a debugger")


def joining():
    return on_a_lock(code("main", 30), library("threading.py", "join"))


def polling(name="MainThread", target="the file /data/go, which does not exist", **fields):
    place = Place([code("wait_for_go", 8)], 1.0, asleep=True)
    loop = Loop(has_exit=True, only_looks=True, is_bare=True, condition="not is_free()", target=target)
    return SampledThread(name, [place], waits_on="sleep", wait="sleeps", is_short_sleep=True, loop=loop, **fields)


def napping(name="MainThread", **fields):
    """A thread in a short sleep, in a loop that also works."""
    place, loop = Place([code("train", 15)], 1.0, asleep=True), Loop(has_exit=True, only_looks=False)
    return SampledThread(name, [place], waits_on="sleep", wait="sleeps", is_short_sleep=True, loop=loop, **fields)


def event_loop(*users_frames, **fields):
    frames = [*users_frames, library("asyncio/base_events.py", "_run_once"), library("selectors.py", "select")]
    return SampledThread("MainThread", [Place(frames, 1.0, asleep=True)], **fields)


def coroutine(*frames, count=1, **fields):
    return SampledThread("Task-1", [Place(list(frames), 1.0, asleep=True)], ran=False, coroutines=count, **fields)


def computing():
    return SampledThread("MainThread", [Place([code("busy", 50)], 0.6), Place([code("busy", 51)], 0.4)], busy=True)


def in_ray_get(function, line):
    """`ray.get` wakes now and then, so the thread counts as having run."""
    frames = [code(function, line), library("ray/_private/worker.py", "get")]
    return SampledThread("MainThread", [Place(frames, 1.0, asleep=True)])


def idle_worker():
    return on_a_lock(library("ray/_private/worker.py", "main_loop"))


def in_collective(op, line=24):
    return on_a_lock(code("main", line), c10d(op))


def stepping(share_waiting):
    """A thread that trains, and spends this share of its time in all_reduce."""
    waiting = Place([code("steps", 41), c10d("all_reduce")], share_waiting, asleep=True)
    working = Place([code("steps", 39)], 1 - share_waiting, asleep=True)
    return SampledThread("MainThread", sorted([waiting, working], key=lambda place: -place.share))


def unfinished(op, **fields):
    """A call in the flight recorder that has not ended."""
    defaults = {"group": "0", "members": "0-3", "number": 1, "back_end": "gloo", "waited": 12}
    return Collective(op=op, is_done=False, **{**defaults, **fields})


def moving_collective():
    return Collective("0", "0-3", 90, "all_reduce", back_end="gloo", has_moved=True)


@dataclasses.dataclass
class Process:
    entry: Entry
    threads: list  # Of `SampledThread` for a sample, and of `Thread` for one moment's stacks.
    facts: dict  # The other fields of its `Sample`.
    error: str | None


def process(pid, *threads, calls=(), error=None, labels=None, **fields):
    """`fields` are those of its `Entry` and of its `Sample`."""
    facts = {field.name: fields.pop(field.name) for field in dataclasses.fields(Sample) if field.name in fields}
    defaults = {"name": "job.py", "state": "running", "host": "n1", "job": JOB, "process": f"process {pid}"}
    labels = {"slurm.job_id": JOB, **(labels or {})}
    entry = Entry(f"p{pid}", pid=pid, labels=labels, **{**defaults, **fields})
    return Process(entry, list(threads), {"collectives": list(calls), **facts}, error)


def child_of(parent, pid, *threads, labels=None, **fields):
    return process(pid, *threads, labels={node_agent.PARENT: f"process {parent}", **(labels or {})}, **fields)


def rank(number, *threads, world=4, **fields):
    return process(100 + number, *threads, rank=number, world=world, **fields)


def child_of_rank(number, pid, *threads):
    return child_of(100 + number, pid, *threads, rank=number, labels={node_agent.ROLE: node_agent.CHILD})


def launcher(*threads):
    return process(99, *threads, name="torchrun", labels={node_agent.ROLE: node_agent.LAUNCHER})


def ray_process(pid, name, *threads, actor="", task="", **fields):
    labels = {"ray.job_id": RAY_JOB, "ray.actor_id": actor, "ray.task_id": task, **fields.pop("labels", {})}
    labels = {label: value for label, value in labels.items() if value}
    return process(pid, *threads, name=name, job=f"{RAY_JOB}@{_RAY_CLUSTER}", labels=labels, **fields)


def ray_tables(*, demands=(), tasks=(), last_end=0.0):
    return RayTables(_RAY_CLUSTER, {}, [], list(demands), list(tasks), {RAY_JOB: last_end})


class _ProcessList:
    def __init__(self, samples, *, ray=None, ray_before=None, left_out=(), in_pods=False):
        self._samples, self._left_out = list(samples), list(left_out)
        self.entries = [member.entry for member in self._samples[0]]
        self.selector = None  # It is asked only if there are several jobs.
        tables = {ray.cluster: ray} if ray else {}
        earlier_tables = {ray.cluster: ray_before or ray} if ray else {}
        self.node_agents = SimpleNamespace(
            ray=tables,
            read_ray_again=lambda: earlier_tables,
            has_seen_all_beside=lambda key: not left_out,
            knows_all_nodes_of=lambda key: not in_pods,
            left_out=self.left_out,
            has_silent_nodes=bool(left_out),
        )
        self.coverage = Coverage(self.node_agents, {entry.id: entry.id for entry in self.entries})

    def chosen(self):
        return self.entries

    def left_out(self, **options):
        return self._left_out

    def look(self, op, *arguments, **options):
        """Each look takes the next sample. The last one is repeated."""
        processes = self._samples.pop(0) if len(self._samples) > 1 else self._samples[0]
        return fold.fold(_answer(member, is_sample=op is SAMPLE) for member in processes)


def _answer(member, *, is_sample):
    if member.error:
        code = ErrorCode.NO_ANSWER if member.error.startswith("no answer") else ErrorCode.FAILED
        return fold.answer([member.entry], fold.failure(member.error, code))
    value = Sample(member.threads, **member.facts) if is_sample else member.threads
    return fold.answer([member.entry], fold.Outcome(json.dumps(value, default=vars)))


class Answer(NamedTuple):
    verdict: str
    suspects: list  # By rank, or else by name.
    text: str


def why(processes, *, then=None, route=(), growth=None, **circumstances):
    """What `raydbg why` says. `then` has the processes as a second sample would find them.

    `growth` is what a look at their memory would find.
    """
    process_list = _ProcessList([processes, then or processes], **circumstances)
    found = diagnosis.diagnose(process_list, 3.0, list(route), lambda *_: growth)
    suspects = [entry.name if entry.rank is None else entry.rank for entry in found.suspects]
    return Answer(found.verdict, suspects, found.text)


def check(answer, verdict, suspects, *phrases):
    assert (answer.verdict, answer.suspects) == (verdict, suspects), answer.text
    assert [phrase for phrase in phrases if phrase not in answer.text] == [], answer.text


def stacks(processes, *, seconds=0.0, **circumstances):
    """The report of `raydbg stacks`."""
    process_list = _ProcessList([processes], **circumstances)
    return stack_tree.StackTree(None, process_list, with_locals=False, native=False, seconds=seconds)
