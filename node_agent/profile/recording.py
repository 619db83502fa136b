"""Records all of a node's processes at once, and folds them into one answer."""

from __future__ import annotations

import os
import time
from concurrent.futures import Future, ThreadPoolExecutor

from ...common.errors import RaydbgError
from ...protocol import fold, node_agent
from ...protocol.features.profile import RECORD, TORCH, Operators, Recording, Recordings, TorchOptions
from ...protocol.ls_entry import Entry
from ...protocol.messages import Group
from ...protocol.node_agent import NodeRequest
from ...worker_hook.features.memory import limits
from ...worker_hook.features.profile.folding import Folder
from .. import processes, waking
from ..processes import Process
from . import one_process
from .newcomers import Newcomers

# A look costs about 0.3 ms of a core, which the job may want too.
_LOOKS_FOR_EACH_CORE = 60
_LEAST_RATE, _MOST_RATE = 10, 100
_OF_A_WORKER = 0.25
_MOST_NEWCOMERS = 128
_SEARCH_SECONDS = 0.25
_EVENTS_OF_A_NODE, _EVENTS_OF_A_PROCESS = 800_000, 200_000
_BYTES_FOR_TORCH = 600_000_000  # What two windows of its profiler add to a process, at most.
_STARTING_AND_STOPPING_SECONDS = 25.0


def gather(request: NodeRequest, asked: list[tuple[Process, Entry]], raylets: list[Process]) -> list[Group]:
    options = RECORD.read_argument(request.argument)
    end = time.monotonic() + options.seconds
    rates = _rates_for([entry for _, entry in asked])
    with_torch = [process for process, _ in asked if process.id in options.torch]
    newcomers = Newcomers([process for process, _ in asked], raylets, with_ray_workers=options.with_idle_workers)
    late: list[tuple[Process, str, Future[Recordings]]] = []
    with ThreadPoolExecutor(len(asked) + len(with_torch) + _MOST_NEWCOMERS) as pool:
        futures = [
            pool.submit(one_process.record, process, options, end, rates[_is_worker(entry)], may_wake=True)
            for process, entry in asked
        ]
        operators = {
            process.id: pool.submit(_operators_of, process, options.seconds, len(with_torch)) for process in with_torch
        }
        while time.monotonic() < end - _SEARCH_SECONDS and not all(future.done() for future in futures):
            for process, parent in newcomers.find():
                if len(late) < _MOST_NEWCOMERS:
                    if options.timeline and parent in ("", *options.timeline):
                        options.timeline.append(process.id)
                    future = pool.submit(one_process.record, process, options, end, rates[True], may_wake=bool(parent))
                    late.append((process, parent, future))
            time.sleep(_SEARCH_SECONDS)
    folder = Folder()
    answer, answered, groups = Recordings(folder.table, []), [], []
    for (process, entry), future in zip(asked, futures):
        try:
            answer.processes.append(_folded(future.result(), folder))
            answered.append(entry)
        except RaydbgError as error:
            groups.append(fold.answer([entry], fold.failure(str(error), error.code)))
            continue
        try:
            answer.processes[-1].operators = operators[process.id].result() if process.id in operators else None
        except RaydbgError as error:
            answer.processes[-1].why_no_operators = str(error)
    for process, parent, future in late:
        if not isinstance(future.exception(), RaydbgError):  # It may have ended at once.
            answer.processes.append(_folded(future.result(), folder))
            answer.processes[-1].name, answer.processes[-1].parent = processes.name_of(process), parent
    if answered:
        groups.append(fold.answer(answered, fold.Outcome(RECORD.write_result(answer))))
    return fold.fold(groups)


def _is_worker(entry: Entry) -> bool:
    return entry.labels.get(node_agent.ROLE) == node_agent.CHILD


def _rates_for(entries: list[Entry]) -> dict[bool, int]:
    """Looks a second, by whether a process is a rank's worker. Those are judged together, so each needs fewer."""
    workers = sum(map(_is_worker, entries))
    rate = _LOOKS_FOR_EACH_CORE * len(os.sched_getaffinity(0)) / (len(entries) - workers + _OF_A_WORKER * workers)
    return {
        is_worker: round(min(max(rate * weight, _LEAST_RATE), _MOST_RATE))
        for is_worker, weight in ((False, 1), (True, _OF_A_WORKER))
    }


def _folded(found: Recordings, folder: Folder) -> Recording:
    (recording,) = found.processes
    numbers = folder.include(found.table)
    for thread in recording.threads:
        thread.stacks = [numbers[stack] for stack in thread.stacks]
    return recording


def _operators_of(process: Process, seconds: float, processes_asked: int) -> Operators:
    if "/libtorch" not in process.maps:
        return Operators()
    if not process.has_hook():
        raise RaydbgError("it needs the hook; next time start the job with PYTHONBREAKPOINT=raydbg.set_trace")
    if not limits.has_room(process.pid, _BYTES_FOR_TORCH, processes_asked):
        raise RaydbgError("the job is so near its memory's limit that the profiler could end it")
    options = TorchOptions(seconds, min(_EVENTS_OF_A_PROCESS, _EVENTS_OF_A_NODE // processes_asked))
    return waking.ask_for(process, TORCH, options, seconds + _STARTING_AND_STOPPING_SECONDS, one_process.WAKING_SECONDS)
