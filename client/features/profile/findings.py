"""The judgement on a profile: who keeps the job waiting, and in which function. Nothing here does I/O."""

from __future__ import annotations

import dataclasses
import statistics
from collections.abc import Sequence

from ....common import imbalance
from ....common.activities import Activity
from ....common.formats import count
from ....common.imbalance import NOTABLE
from ...core.formatting import families
from . import contention, groups, hotspots, stacks, workers
from .profiled import Profiled
from .time_use import TimeUse

_MOSTLY = 0.5
_MOST_WORLDS = 2
_NODES_NAMED = 4
_PHASE_WORDS = {
    "data": "loading data",
    "compute": "computing",
    "collective": "collectives",
    "io": "input and output",
    "other": "sleeping and waiting",
}


@dataclasses.dataclass
class Findings:
    headline: str  # What follows the job's name.
    sentences: list[str]
    suspects: list[Profiled]


def judge(processes: Sequence[Profiled]) -> Findings:
    teams = _teams(processes)
    found = [finding for team in teams if (finding := _stragglers_in(team, processes))][:_MOST_WORLDS]
    late = {suspect for finding in found for suspect in finding.suspects}
    if (starved := _starved(processes)) and not late.issuperset(starved):
        costs_more = groups.mean(starved, lambda use: use.loading - use.waiting_for_ranks) > 0
        place = 0 if costs_more else len(found)
        found.insert(place, Findings("is starved of data.", workers.on_loading(starved, processes), starved))
    causes = [Findings(cause.headline, [cause.sentence], cause.suspects) for cause in contention.causes_in(processes)]
    if not found:
        leaders = [process for process in processes if process.is_rank] or _drivers(processes)
        usual = Findings(_usual_headline(leaders), _on_usual_work(leaders, processes), [])
        found, causes = [*causes[:1], usual], causes[1:]
    sentences = [sentence for finding in (*found, *causes) for sentence in finding.sentences]
    if paused := [process for process in processes if process.was_paused]:
        sentences.insert(
            0, f"There was a pause in {groups.name_of(paused)}, which shifts all the shares; see: raydbg ls"
        )
    elif all(len(thread.seconds) == 1 for process in processes for thread in process.time_uses):
        sentences.append("No thread left its line. If the job may be stuck, ask: raydbg why")
    suspects = [suspect for finding in found for suspect in finding.suspects]
    return Findings(found[0].headline, sentences, list(dict.fromkeys(suspects)))


def _drivers(processes: Sequence[Profiled]) -> list[Profiled]:
    """The processes that others work for."""
    found = [process for process in processes if not (process.is_helper or process.is_ray_worker)]
    return found or [process for process in processes if not process.is_helper] or list(processes)


def _teams(processes: Sequence[Profiled]) -> list[list[Profiled]]:
    """Processes that should take equally long: ranks that meet, and actors of one class that someone waits for."""
    awaits_ray = any(process.time_use.share_of(Activity.RAY_WAIT) >= _MOSTLY for process in processes)
    teams: dict[object, list[Profiled]] = {}
    for process in processes:
        if process.is_rank:
            teams.setdefault(families.world_of(process.entry), []).append(process)
        elif awaits_ray and groups.is_actor_in_use(process) and "tune.trial_id" not in process.entry.labels:
            teams.setdefault(process.family, []).append(process)
    return [team for team in teams.values() if len(team) > 1]


def _looks(members: Sequence[Profiled]) -> float:
    return statistics.median_low(member.looks for member in members)


def _waiting(process: Profiled) -> float:
    use = process.time_use
    return use.waiting_for_ranks if process.is_rank else use.share_of(Activity.IDLE)


def _stragglers_in(team: list[Profiled], processes: Sequence[Profiled]) -> Findings | None:
    waiting = {member: _waiting(member) for member in team}
    in_pairs = groups.mean(team, lambda use: use.share_of(Activity.POINT_TO_POINT))
    is_pipeline = imbalance.is_pipeline(waiting, in_pairs)
    late = imbalance.stragglers(waiting, _looks(team), is_pipeline=is_pipeline)
    if not late:
        return None
    rest = groups.without(team, late)
    who, theirs = groups.name_of(late), statistics.fmean(map(waiting.__getitem__, rest))
    wait = f"In {groups.name_of(rest)}, {theirs:.0%} of the time goes to {_words_for_wait(rest, is_pipeline)}"
    sentences = [
        *_on_difference(late, rest),
        f"{wait}, against {statistics.fmean(map(waiting.__getitem__, late)):.0%} in {who}.",
    ]
    if groups.mean(late, lambda use: use.loading) - groups.mean(rest, lambda use: use.loading) >= NOTABLE:
        sentences += workers.on_loading(late, processes)
    elif groups.mean(late, lambda use: use.share_of(Activity.WAIT, Activity.RAY_WAIT)) >= 2 * NOTABLE:
        sentences += workers.on_helpers(late, processes)
    if groups.mean(rest, lambda use: use.gpu_wait) > theirs / 2:
        sentences.append("A CPU cannot tell whether its GPU computes or waits for other ranks; --torch shows that.")
    return Findings(f"is held up by {_with_nodes(late, rest)}.", sentences, late)


def _words_for_wait(members: list[Profiled], is_pipeline: bool) -> str:
    if not members[0].is_rank:
        return "waiting for the next call"
    if groups.mean(members, lambda use: use.gpu_wait - use.phases["collective"]) > 0:
        return "waiting for the GPU"
    return "waiting to send or receive" if is_pipeline else "waiting in collectives"


def _with_nodes(late: list[Profiled], rest: list[Profiled]) -> str:
    hosts = list(dict.fromkeys(member.entry.host for member in late))
    nodes = ", ".join(hosts) if len(hosts) <= _NODES_NAMED else count(len(hosts), "node")
    are_whole_nodes = len(late) > len(hosts) and set(hosts).isdisjoint(member.entry.host for member in rest)
    if are_whole_nodes:
        return f"{'node ' if len(hosts) == 1 else ''}{nodes}, with {groups.name_of(late)}"
    return f"{groups.name_of(late)}, on {nodes}"


def _on_difference(late: list[Profiled], rest: list[Profiled]) -> list[str]:
    if groups.mean(late, lambda use: use.gil_wait) >= 2 * NOTABLE:  # Then any line that gives up the GIL looks slow.
        return []
    own, others = (groups.average(members, lambda use: use.own_work) for members in (late, rest))
    excess = dict(own)
    stacks.add_to(excess, others, -1.0)
    if (hotspot := hotspots.accounting_for(excess)) is None:
        return []
    share = f"{hotspot.weight_in(own):.0%} of the time goes to {hotspot.with_caller()}"
    in_io = groups.mean(late, lambda use: use.phases["io"]) - groups.mean(rest, lambda use: use.phases["io"])
    kind = " That is input and output." if in_io >= hotspot.weight_in(excess) / 2 else ""
    return [f"In {groups.name_of(late)}, {share}, against {hotspot.weight_in(others):.0%} in the others.{kind}"]


def _starved(processes: Sequence[Profiled]) -> list[Profiled]:
    """Like processes whose time goes to data. A Ray task that reads data does only its job."""
    alike: dict[object, list[Profiled]] = {}
    for process in processes:
        if not (process.is_helper or groups.runs_tasks(process)):
            key = families.world_of(process.entry) if process.is_rank else process.family
            alike.setdefault(key, []).append(process)
    for members in alike.values():
        if imbalance.is_starved([member.time_use.loading for member in members], _looks(members)):
            return [member for member in members if member.time_use.loading >= NOTABLE]
    return []


def _usual_headline(leaders: list[Profiled]) -> str:
    if groups.mean(leaders, _for_other_work) >= _MOSTLY:
        return "mostly waits for its workers or threads."
    has_ranks = leaders[0].is_rank and len(leaders) > 1
    return "has no rank that keeps the others waiting." if has_ranks else "shows no straggler or lack of data."


def _for_other_work(use: TimeUse) -> float:
    return use.share_of(Activity.WAIT, Activity.RAY_WAIT) - use.loading


def _on_usual_work(leaders: list[Profiled], processes: Sequence[Profiled]) -> list[str]:
    work = groups.work_of(groups.name_of(leaders), (leader.time_use for leader in leaders))
    phase = max(work.phases, key=work.phases.__getitem__)
    on_gpu = groups.mean(leaders, lambda use: use.gpu_wait)
    for_others = groups.mean(leaders, _for_other_work)
    if on_gpu >= work.phases[phase] / 2:
        sentences = [
            f"In {work.name}, the CPU only waits for its GPU for {on_gpu:.0%} of the time; --torch shows the kernels."
        ]
    elif for_others >= work.phases[phase] / 2:
        sentences = [f"In {work.name}, {for_others:.0%} of the time goes to waiting for other work."]
        sentences += workers.on_helpers(leaders, processes)
    elif phase == "other" and groups.mean(leaders, lambda use: use.held_up) >= work.phases[phase] / 2:
        sentences = []  # The sentence on the GIL or on garbage collection says more.
    else:
        sentences = [f"In {work.name}, {work.phases[phase]:.0%} of the time goes to {_PHASE_WORDS[phase]}."]
    if phase == "collective":
        sentences.append(
            "All wait about as long: for the network, for a pipeline's other stages, or for each other in turn."
        )
    hotspot = hotspots.heaviest(work.busy)
    if hotspot is not None and (share := hotspots.by_function(work.busy)[hotspot.function] / work.seconds) >= NOTABLE:
        sentences.append(f"The costliest function is {hotspot.with_caller()}, with {share:.0%} of the time.")
    if work.phases["data"] >= NOTABLE:
        sentences += workers.on_loading(leaders, processes)
    return sentences
