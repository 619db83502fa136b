"""Samples one job, has it judged, and gives the verdict its text."""

from __future__ import annotations

import shlex

from ....common.errors import RaydbgError
from ....common.formats import format_ranks
from ....common.text import one_line
from ....protocol import node_agent
from ....protocol.features.stuck.samples import SAMPLE
from ....protocol.ls_entry import Entry
from ...core.formatting import families
from ...core.processes import job_list
from ...core.processes.process_list import ProcessList
from . import judgement, wording
from .seen import Seen, Severity
from .verdict import Diagnosis, Growth, LookAtMemory, Verdict

_PIDS_NAMED = 8
_MOST_WALKED = 16


def diagnose(
    process_list: ProcessList, seconds: float, route_words: list[str], look_at_memory: LookAtMemory
) -> Verdict:
    """The verdict on the job that the selector picks. All of it is sampled, since a rank is judged beside its peers."""
    jobs = job_list.whole_jobs(process_list, process_list.chosen())
    entries = [entry for members in jobs.values() for entry in members]
    diagnosis, processes = _examine(process_list, entries, seconds)
    if diagnosis.kind in ("straggler", "starved"):  # A rank that has just stopped, or a new epoch, looks so at first.
        diagnosis, processes = _examine(process_list, entries, seconds)
    if grown := [process.entry for process in processes if process.sample.has_grown]:
        diagnosis = _with_growth(diagnosis, look_at_memory(entries, grown[:_MOST_WALKED]), processes)
    suspected = set(diagnosis.suspects)
    diagnosis.suspects = [process for process in processes if process in suspected]
    names = ",".join(jobs)
    lines = [" ".join([f"Job {names} {diagnosis.headline}", *diagnosis.sentences[:1]]), *diagnosis.sentences[1:]]
    lines += [f"Left out: {reason}." for reason in process_list.node_agents.left_out(with_other_processes=False)]
    suspects = [process.entry for process in diagnosis.suspects]
    if suspects:
        title = "Suspects" if len(suspects) > 1 else "Suspect"
        lines.append(f"{title}: {_name_all(diagnosis.suspects)}")
    words = [f"job={names}" if word == "{job}" else word for word in diagnosis.next.split()]
    return verdict(diagnosis.kind, lines, suspects, words or _stacks_command(names, suspects), names, None, route_words)


def verdict(
    kind: str,
    lines: list[str],
    suspects: list[Entry],
    words: list[str],
    job: str,
    snapshot: str | None,
    route_words: list[str],
) -> Verdict:
    """`words` are those of the command to type next."""
    command = one_line(shlex.join(["raydbg", *words, *route_words]))
    return Verdict(kind, suspects, "\n".join(map(one_line, [*lines, f"Next: {command}"])), command, job, snapshot)


def _with_growth(diagnosis: Diagnosis, growth: Growth, processes: list[Seen]) -> Diagnosis:
    """A hang comes before a limit that is near, since it may well be why something piles up."""
    at_fault = {entry.process for entry in growth.at_fault}
    if at_fault and diagnosis.kind in ("healthy", "unknown", "straggler", "starved"):
        suspects = [process for process in processes if process.entry.process in at_fault]
        return Diagnosis("memory", growth.headline, growth.lead, suspects, "memory {job}")
    diagnosis.sentences += [" ".join(growth.lead)] if growth.lead else []
    if growth.lead and diagnosis.kind == "healthy":
        diagnosis.next = "memory {job} --sample 30s"
    return diagnosis


def _examine(process_list: ProcessList, entries: list[Entry], seconds: float) -> tuple[Diagnosis, list[Seen]]:
    pauses = [entry for entry in entries if entry.stopped]
    by_id = {entry.id: entry for entry in job_list.one_for_each_process(entries)}
    processes = []
    for group in process_list.look(SAMPLE, seconds, list(by_id.values()), native=False, seconds=seconds):
        sample = SAMPLE.result_of(group)
        processes += [Seen(by_id[entry_id], sample, group.error, group.code) for entry_id in group.ids]
    processes.sort(key=lambda process: families.by_rank(process.entry))
    earlier = process_list.node_agents.read_ray_again()
    is_any_read = any(process.main for process in processes if process.role != node_agent.LAUNCHER)
    if not is_any_read and not any(process.severity is Severity.FROZEN for process in processes):
        unseen = wording.sentences_on(process.main or process for process in processes)
        raise RaydbgError("\n".join(["no process of this job could be seen.", *unseen]))
    agents = process_list.node_agents
    facts = judgement.Facts(
        processes, pauses, list(earlier.values()), list(agents.ray.values()), seconds, process_list.coverage
    )
    facts.has_silent_nodes = agents.has_silent_nodes
    return judgement.judge(facts), processes


def _are_ranks(entries: list[Entry]) -> bool:
    return all(map(node_agent.is_rank, entries))


def _name_all(suspects: list[Seen]) -> str:
    entries = [process.entry for process in suspects]
    if len(entries) > 1 and _are_ranks(entries):
        return f"ranks {format_ranks(entry.rank for entry in entries)}"
    places = [f" (pid {entry.pid} on {entry.host})" if _are_ranks([entry]) else "" for entry in entries]
    names = [wording.name_of(process) + where for process, where in zip(suspects[:_PIDS_NAMED], places)]
    more = f" and {len(suspects) - len(names):,} more" if len(suspects) > len(names) else ""
    return ", ".join(names) + more


def _stacks_command(job: str, suspects: list[Entry]) -> list[str]:
    if not suspects:
        return ["stacks", f"job={job}", "--sample", "10s"]
    if all(entry.rank is not None for entry in suspects):
        return ["stacks", f"job={job},rank={format_ranks(entry.rank for entry in suspects)}", "--locals"]
    return ["stacks", f"job={job},pid={','.join(str(entry.pid) for entry in suspects[:_PIDS_NAMED])}", "--locals"]
