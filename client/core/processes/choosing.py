"""Which processes a command acts on, of those that its selector matches."""

from __future__ import annotations

from ....common.formats import count
from ....protocol import node_agent
from ....protocol.ls_entry import Entry
from ..brokers.broker_set import BrokerSet
from . import job_list
from .process_list import ProcessList


def meant(brokers: BrokerSet, process_list: ProcessList, verb: str) -> list[Entry]:
    """The entries to act on. A linked process has asked to be reached; any other is woken only if surely meant."""
    chosen = process_list.chosen()
    linked = [entry for entry in chosen if process_list.is_linked(entry)]
    resting = [entry for entry in chosen if not process_list.is_linked(entry)]
    if (error := job_list.only_one(process_list.selector, chosen, verb)) is not None:
        if not linked or verb != "pause":
            raise error
        if resting:
            brokers.on_gap(f"{count(len(resting), 'process')} with no link, since several jobs match; add job=")
        resting = []
    helpers = [entry for entry in resting if node_agent.ROLE in entry.labels]
    if helpers and len(helpers) < len(chosen) and not process_list.selector.only("pid"):
        example = f"{helpers[0].name} (pid={helpers[0].pid})"
        brokers.on_gap(f"launchers, and the children of ranks: {count(len(helpers), 'process')}, such as {example}")
        resting = [entry for entry in resting if node_agent.ROLE not in entry.labels]
    return linked + resting


def one_of_each_process(brokers: BrokerSet, process_list: ProcessList, verb: str) -> list[Entry]:
    """One entry for each chosen process. Where there are ranks, only they count: not a driver, or a launcher."""
    entries = job_list.one_for_each_process(meant(brokers, process_list, verb))
    ranks = job_list.ranks_among(entries)
    if len(ranks) < 2 or len(ranks) == len(entries):
        return entries
    example = next(entry for entry in entries if entry not in ranks)
    brokers.on_gap(f"{count(len(entries) - len(ranks), 'process')} with no rank of its own, such as {example.name}")
    return ranks


def stopped_and_running(brokers: BrokerSet, process_list: ProcessList, verb: str) -> tuple[list[Entry], list[Entry]]:
    """Each pause, and one entry of each process that has none."""
    entries = meant(brokers, process_list, verb)
    stopped = [entry for entry in entries if entry.stopped]
    return stopped, [entry for entry in job_list.one_for_each_process(entries) if not entry.stopped]
