"""Made-up recordings, and what `raydbg profile` says of them."""

import dataclasses
from typing import NamedTuple

from raydbg.client.features.profile import asking
from raydbg.protocol import fold, node_agent
from raydbg.protocol.features.profile import RECORD, Location, Recording, Recordings, ThreadRecording, Usage
from raydbg.protocol.ls_entry import Entry
from raydbg.worker_hook.features.profile.folding import Folder

SECONDS = 2.0
JOB = "4711"


def code(function, line=10, source=""):
    return Location(function, "/home/me/train.py", line, False, source=source)


def library(file, function):
    return Location(function, f"/venv/lib/python3.11/site-packages/{file}", 1, True)


MAIN = code("main", 50)
FORWARD = (MAIN, code("forward"), library("torch/nn/modules/linear.py", "forward"))
BACKWARD = (code("main", 52), library("torch/autograd/graph.py", "_engine_run_backward"))
ALL_REDUCE = (code("main", 53), library("torch/distributed/distributed_c10d.py", "all_reduce"))
RECV = (code("main", 54), library("torch/distributed/distributed_c10d.py", "recv"))
ITEM = (code("main", 55, "total += loss.item()"),)
NEXT_BATCH = (code("main", 49), library("torch/utils/data/dataloader.py", "_try_get_data"))
AUGMENT = (MAIN, code("augment", 20))


def thread(*stacks, name="MainThread", **kernel):
    """Each of `stacks` is a share and its frames. `kernel` has the shares of the fields of `Usage`."""
    usage = Usage(SECONDS, **{field: share * SECONDS for field, share in kernel.items()}) if kernel else None
    return name, stacks, usage


class Process(NamedTuple):
    entry: Entry
    threads: tuple
    facts: dict
    error: str = ""


def process(pid, *threads, rank=None, host="n1", name="train.py", labels=None, error="", **facts):
    labels = {"slurm.job_id": JOB, **(labels or {})}
    entry = Entry(f"p{pid}", name, "running", host=host, pid=pid, rank=rank, labels=labels, process=f"p{pid}", job=JOB)
    return Process(entry, threads, facts, error)


def rank(number, *threads, **facts):
    return process(100 + number, *threads, rank=number, **facts)


def worker_of(number, pid, *threads):
    labels = {node_agent.PARENT: f"p{100 + number}", node_agent.ROLE: node_agent.CHILD}
    return process(pid, *threads, rank=number, labels=labels)


def waiting(number, share, wait=ALL_REDUCE, work=FORWARD, **facts):
    return rank(number, thread((share, wait), (1 - share, work)), **facts)


def answers_of(processes):
    """One answer for each host, as its node agent would fold it."""
    by_host, groups = {}, []
    for member in processes:
        if member.error:
            groups.append(fold.answer([member.entry], fold.failure(member.error)))
        else:
            by_host.setdefault(member.entry.host, []).append(member)
    for members in by_host.values():
        folder = Folder()
        answer = Recordings(folder.table, [_recording_of(member, folder) for member in members])
        groups.append(fold.answer([member.entry for member in members], fold.Outcome(RECORD.write_result(answer))))
    return groups


def _recording_of(member, folder):
    threads = []
    for ident, (name, stacks, usage) in enumerate(member.threads):
        seen = [(share, frames) for share, frames in stacks if share]
        numbers, seconds = [folder.add(frames) for _, frames in seen], [share * SECONDS for share, _ in seen]
        starts = [sum(seconds[:index]) for index in range(len(seen))]
        threads.append(ThreadRecording(name, ident == 0, numbers, seconds, starts, usage, ident))
    recording = Recording(member.entry.id, member.entry.pid, 1000.0, SECONDS, 1000, threads, sees_gil=True)
    return dataclasses.replace(recording, **member.facts)


class ProcessList:
    selector = None  # It is asked only if there are several jobs.

    def __init__(self, processes):
        self.entries = [member.entry for member in processes]
        self._answers = answers_of(processes)

    def chosen(self):
        return self.entries

    def process_of(self, entry):
        return entry.process

    def has_node_agent(self, entry):
        return True

    def left_out(self):
        return []

    def ask_node_agents(self, *_):
        return self._answers


def profile(processes, output=None):
    # So short a time takes one round, however soon that is answered.
    return asking.take(ProcessList(processes), 0.1, with_torch=False, output=output)
