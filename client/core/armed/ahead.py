"""Arms a Slurm job that is pending or starting. Each of its processes then fetches the item as it starts."""

from __future__ import annotations

from ....protocol import armed, node_agent, projects
from ....protocol.armed import ArmedItem, SetItem
from ....protocol.ls_entry import Entry
from ..brokers.broker_set import BrokerSet
from ..processes import linking
from ..processes.process_list import ProcessList
from . import status
from .status import Armed

# A launcher is known as one only once it has started ranks. Until then it goes by these names.
_LAUNCHERS = ("accelerate", "deepspeed", "horovodrun", "torchrun")


def has_no_ranks_yet(process_list: ProcessList) -> bool:
    job = process_list.selector.only("job")
    is_all_seen = process_list.node_agents.has_looked and not process_list.node_agents.has_silent_nodes
    return job is not None and is_all_seen and all(map(_is_launcher, job.choose(process_list.entries)))


def place(brokers: BrokerSet, process_list: ProcessList, item: ArmedItem, job: str) -> None:
    """A broker on the route's own host keeps the item, since one inside another job would end with that."""
    item.jobs, item.job_name, item.who = [job], job, brokers.who
    item.awaited_job, item.project = job, [f"{projects.JOB}\t{job}"]
    process_list.node_agents.start_brokers()
    brokers.ask(SetItem(item=item), brokers.topmost())


def tell_those_that_have_started(brokers: BrokerSet, process_list: ProcessList, item: ArmedItem) -> Armed:
    """Wake any process that has started since the job was first looked at, and was too early to find the item."""
    result = Armed.of(item)
    started = [entry for entry in process_list.selector.choose(process_list.entries) if not _is_launcher(entry)]
    if started:
        listed, errors = linking.link_resting(brokers, process_list, started)
        linked = [*listed, *(entry.process for entry in started if process_list.is_linked(entry))]
        call = armed.REPORT.call([item.id], ids=linked, deadline=process_list.deadline, by_process=True)
        groups = brokers.fan_out(call) if linked else []
        result.statuses = [*status.statuses_by_id(groups).get(item.id, ()), *status.failures(errors)]
    return result


def _is_launcher(entry: Entry) -> bool:
    is_named_so = entry.name in _LAUNCHERS or entry.name.startswith("torch.distributed.")
    return is_named_so or entry.labels.get(node_agent.ROLE) == node_agent.LAUNCHER
