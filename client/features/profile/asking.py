"""Has a job's processes recorded, in rounds of a few seconds, and puts the answer together."""

from __future__ import annotations

import dataclasses
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ....common.errors import BadInput, RaydbgError
from ....common.formats import count, format_duration
from ....common.text import one_line
from ....protocol import node_agent
from ....protocol.features.profile import RECORD, RecordOptions
from ....protocol.ls_entry import Entry
from ...core.formatting import families
from ...core.processes import job_list
from ...core.processes.process_list import ProcessList
from . import findings, pictures, summary
from .merging import Merger
from .profiled import Profiled

# Ctrl-C loses the round that is under way, and each round starts py-spy anew.
_FIRST_ROUND_SECONDS, _ROUND_SECONDS, _SHORTEST_ROUND_SECONDS = 2.0, 4.0, 0.5
_TORCH_SECONDS, _TORCH_SLACK_SECONDS = 10.0, 25.0
_MOST_IN_A_TRACE = 1024
_LONGEST_TRACE_SECONDS = 20_000  # Of all its processes together.


@dataclasses.dataclass
class Profile:
    text: str
    suspects: list[Entry]
    processes: list[Profiled]

    def to_json(self) -> dict[str, Any]:
        return {
            "text": self.text,
            "suspects": [entry.to_json() for entry in self.suspects],
            "processes": [process.to_json() for process in self.processes],
        }


def take(process_list: ProcessList, seconds: float, *, with_torch: bool, output: Path | None) -> Profile:
    """All of the job is recorded, since a rank is judged beside its peers. Only the chosen processes are shown."""
    chosen = process_list.chosen()
    jobs = job_list.whole_jobs(process_list, chosen)
    members = job_list.one_for_each_process(entry for entries in jobs.values() for entry in entries)
    recorded = [entry for entry in members if entry.labels.get(node_agent.ROLE) != node_agent.LAUNCHER] or members
    entries = {process_list.process_of(entry): entry for entry in recorded}
    meant = _with_descendants({process_list.process_of(entry) for entry in chosen}, entries) or list(entries)
    options = RecordOptions(seconds, with_idle_workers=_is_only_ray_job(process_list, recorded))
    if output is not None and pictures.is_trace(output):
        options.timeline = _checked_for_a_trace(meant, seconds)
    if with_torch:
        options.torch = [key for key in meant if not families.is_child(entries[key])]
    merger = Merger(entries, set(map(process_list.process_of, process_list.entries)) - entries.keys())
    notes = _record(process_list, recorded, options, merger)
    processes = merger.processes()
    failures = [f"{count(number, 'process')}: {why}" for why, number in Counter(merger.failures.values()).items()]
    unwanted = {entries[key].id for key in entries.keys() - set(meant)}
    shown = [process for process in processes if _is_shown(process, unwanted)]
    if not shown:
        raise RaydbgError("\n  ".join(["no process of this job could be sampled", *(failures or ["it has ended"])]))
    found, job = findings.judge(processes), ",".join(jobs)
    left_out = [*failures, *process_list.left_out()]
    if left_out and not found.suspects:
        found.headline = f"was seen only in part. That part {found.headline}"
    lines = summary.lines_of(found, shown, job)
    if with_torch and not all(process_list.has_node_agent(entries[key]) for key in options.torch):
        notes.append("--torch needs a route that reaches the job's nodes, such as --ssh; --address does not.")
    lines += [*notes, *(f"Left out: {reason}." for reason in left_out)]
    if output is not None:
        lines.append(pictures.write(output, shown, found.suspects, f"Job {job} {found.headline}"))
    return Profile("\n".join(map(one_line, lines)), [process.entry for process in found.suspects], shown)


def _record(process_list: ProcessList, entries: list[Entry], options: RecordOptions, merger: Merger) -> list[str]:
    """Gives a sentence if the recording is shorter than was asked for."""
    began = time.monotonic()
    rounds: list[Future[None]] = []

    def ask(this_round: RecordOptions, seconds: float, what: str) -> bool:
        """False if no process has answered."""
        asked_at = time.monotonic()
        answers = process_list.ask_node_agents(RECORD, this_round, entries, seconds, what)
        rounds.append(
            merging.submit(merger.add, answers, time.monotonic() - asked_at, is_disturbed=bool(this_round.torch))
        )
        return not all(group.error for group in answers)

    notes = []
    with ThreadPoolExecutor(1) as merging:  # Each round is taken in during the next.
        try:
            for seconds in _rounds_until(began + options.seconds):
                plain = dataclasses.replace(options, seconds=seconds, torch=[])
                if not ask(plain, seconds, f"Sampling for {format_duration(options.seconds)}"):
                    notes.append("The job ended meanwhile, or could no longer be reached.")
                    break
            if options.torch and not notes:  # Its profiler would shift the shares, so it has a round of its own.
                last = dataclasses.replace(options, seconds=min(options.seconds, _TORCH_SECONDS))
                ask(last, last.seconds + _TORCH_SLACK_SECONDS, "Running torch's profiler")
        except KeyboardInterrupt:
            if not rounds:
                raise
            notes.append(f"Interrupted after {format_duration(time.monotonic() - began)}.")
    for merged in rounds:
        merged.result()
    return notes


def _rounds_until(end: float) -> Iterator[float]:
    """The seconds of each round. There is at least one."""
    longest, left = _FIRST_ROUND_SECONDS, end - time.monotonic()
    while left >= longest + 2 * _SHORTEST_ROUND_SECONDS:
        yield longest
        longest, left = _ROUND_SECONDS, max(end - time.monotonic(), _SHORTEST_ROUND_SECONDS)
    yield left


def _with_descendants(chosen: set[str], entries: dict[str, Entry]) -> list[str]:
    def is_meant(key: str) -> bool:
        return key in chosen or (key in entries and is_meant(entries[key].labels.get(node_agent.PARENT, "")))

    return list(filter(is_meant, entries))


def _is_shown(process: Profiled, unwanted: set[str]) -> bool:
    """One that was not listed goes with its parent. Without one, it is shown if the whole job is."""
    was_listed = not process.recordings[0].name
    if was_listed:
        return process.entry.id not in unwanted
    return not unwanted if process.parent is None else _is_shown(process.parent, unwanted)


def _is_only_ray_job(process_list: ProcessList, entries: list[Entry]) -> bool:
    """Only then is it known whose work an idle worker gets."""
    ours, everyones = (
        {entry.job for entry in some if "ray.job_id" in entry.labels} for some in (entries, process_list.entries)
    )
    return bool(ours) and ours == everyones


def _checked_for_a_trace(processes: list[str], seconds: float) -> list[str]:
    if len(processes) > _MOST_IN_A_TRACE or len(processes) * seconds > _LONGEST_TRACE_SECONDS:
        raise BadInput(
            f"a trace of {count(len(processes), 'process')} for {format_duration(seconds)} would be too large to open; "
            "choose some ranks, as in rank=0-7, give a shorter --for, or write an .html file"
        )
    return processes
