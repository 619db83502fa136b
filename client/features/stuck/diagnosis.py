"""Samples one job, tries each kind of verdict in turn, and words the first that fits."""

from __future__ import annotations

import shlex

from ....common.errors import RaydbgError
from ....common.formats import format_ranks
from ....common.text import one_line
from ....protocol import node_agent
from ....protocol.features.stuck.samples import SAMPLE
from ....protocol.ls_entry import Entry
from ...core.processes import job_list
from ...core.processes.process_list import ProcessList
from . import circles, ranks, resources, single_process
from .seen import Seen
from .verdict import Diagnosis, Verdict, sentences_on

_PIDS_NAMED = 8


def diagnose(process_list: ProcessList, seconds: float, route_words: list[str]) -> Verdict:
    """A rank can be judged only beside its peers, so the selector picks the job, and all of that is looked at."""
    chosen = process_list.chosen()
    if (error := job_list.only_one(process_list.selector, chosen, "look at")) is not None:
        raise error
    meant = {each.id for each in chosen}
    jobs = {
        name: found
        for name, found in job_list.by_job(process_list.entries).items()
        if any(it.id in meant for it in found)
    }
    entries = [entry for members in jobs.values() for entry in members]
    finding, processes = _examine(process_list, entries, seconds)
    if finding.kind == "straggler":  # A rank that has only just stopped looks the same at first.
        finding, processes = _examine(process_list, entries, seconds)
    suspected = set(finding.suspects)
    finding.suspects = [each for each in processes if each in suspected]
    unseen = [each for each in processes if each.main is None and each not in suspected]
    names = ",".join(jobs)
    lines = [f"Job {names} {finding.headline}", *finding.sentences, *sentences_on(unseen)]
    lines += [f"Left out: {gap}." for gap in process_list.node_agents.left_out(with_other_processes=False)]
    suspects = [each.entry for each in finding.suspects]
    if suspects:
        lines.append(f"Suspect{'s' * (len(suspects) > 1)}: {_name_all(finding.suspects)}")
    words = finding.next.split() or _stacks_command(names, suspects)
    command = one_line(shlex.join(["raydbg", *words, *route_words]))
    text = "\n".join(map(one_line, [*lines, f"Next: {command}"]))
    return Verdict(finding.kind, suspects, text, command)


def _examine(process_list: ProcessList, entries: list[Entry], seconds: float) -> tuple[Diagnosis, list[Seen]]:
    pauses = [each for each in entries if each.stopped]
    one_each = {each.process: each for each in sorted(entries, key=lambda each: each.stopped)}
    by_id = {each.id: each for each in one_each.values()}
    processes = []
    for group in process_list.look(SAMPLE, seconds, list(by_id.values()), native=False, seconds=seconds):
        sample = SAMPLE.result_of(group)
        processes += [Seen(by_id[each], sample, group.error, group.code) for each in group.ids]
    processes.sort(key=lambda each: (each.entry.rank is None, each.entry.rank or 0, each.entry.pid))
    earlier = process_list.node_agents.read_ray_again()
    before, after = list(earlier.values()), [process_list.node_agents.ray[agent_group] for agent_group in earlier]
    has_progress = resources.do_tasks_end(processes, before, after)
    finding = (
        single_process.paused(processes, pauses)
        or circles.of_threads(processes)
        or circles.of_actors(processes, before, after)
        or ranks.stuck(processes, all_nodes_answered=process_list.node_agents.is_complete)
        or resources.shortage(processes, before, after, seconds)
        or ranks.slow(processes)
        or single_process.blocked(processes, seconds, has_progress=has_progress)
    )
    if finding is None and not any(each.main for each in processes if each.role != node_agent.LAUNCHER):
        raise RaydbgError("\n".join(["no process of this job could be seen.", *sentences_on(processes)]))
    return finding or single_process.healthy(processes, seconds, has_progress=has_progress), processes


def _are_ranks(entries: list[Entry]) -> bool:
    return all(each.rank is not None and node_agent.ROLE not in each.labels for each in entries)


def _name_all(suspects: list[Seen]) -> str:
    entries = [each.entry for each in suspects]
    if len(entries) > 1 and _are_ranks(entries):
        return f"ranks {format_ranks(each.rank for each in entries)}"
    places = [f" (pid {each.pid} on {each.host})" if _are_ranks([each]) else "" for each in entries]
    names = [each.name + where for each, where in zip(suspects[:_PIDS_NAMED], places)]
    return ", ".join(names) + f" and {len(suspects) - len(names):,} more" * (len(suspects) > len(names))


def _stacks_command(job: str, suspects: list[Entry]) -> list[str]:
    if not suspects:
        return ["stacks", f"job={job}", "--sample", "10s"]
    if all(each.rank is not None for each in suspects):
        return ["stacks", f"job={job},rank={format_ranks(each.rank for each in suspects)}", "--locals"]
    return ["stacks", f"job={job},pid={','.join(str(each.pid) for each in suspects[:_PIDS_NAMED])}", "--locals"]
