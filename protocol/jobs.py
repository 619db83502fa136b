"""What a process's variables say of its job and rank, and the ids by which people know their jobs.

An entry's `job` is only a key.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

from ..common import limits
from ..common.formats import format_ranks
from .job_keys import SLURM_LABELS as SLURM_LABELS
from .job_keys import key_of as key_of
from .job_keys import launch_key as launch_key
from .job_keys import slurm_id as slurm_id
from .job_keys import slurm_labels as slurm_labels
from .ls_entry import Entry

TORCHRUN = "TORCHELASTIC_RUN_ID"  # torchrun sets this variable for its ranks, and does not have it itself.
PARENT_PID = "raydbg.parent_pid"  # A label of the processes that have that variable.
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# The innermost launcher comes first: torchrun sets RANK inside an srun step that has a rank of its own.
_RANKS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("PMIX_RANK", "PMIX_SIZE"),
)


def rank_from(environment: Mapping[str, str], *, in_ray: bool) -> tuple[int | None, int | None, str]:
    """The rank, the number of ranks, and the variable that gave them."""
    # A Ray worker inherits the Slurm or MPI rank of the `ray start` on its node, which is not its own.
    variables = _RANKS[:1] if in_ray else _RANKS
    for rank_name, world_name in variables:
        batch_script = rank_name == "SLURM_PROCID" and "SLURM_STEP_ID" not in environment
        if not batch_script and (rank := number_in(environment, rank_name)) is not None:
            return rank, number_in(environment, world_name), rank_name
    return None, None, ""


def ranks_on_host(environment: Mapping[str, str]) -> range:
    """The ranks that were started on the same host as this process. Empty if its variables do not say."""
    rank, world, _ = rank_from(environment, in_ray=False)
    local_rank, local_world = number_in(environment, "LOCAL_RANK"), number_in(environment, "LOCAL_WORLD_SIZE")
    if rank is not None and local_rank is not None and local_world and local_rank <= rank:
        return range(rank - local_rank, rank - local_rank + local_world)
    # Kubeflow's operator has given the first pod of many a loopback address.
    if environment.get("MASTER_ADDR") in _LOOPBACK and "KUBERNETES_SERVICE_HOST" not in environment:
        return range(world or limits.RANK)
    return range(0)


def number_in(environment: Mapping[str, str], name: str) -> int | None:
    text = environment.get(name, "").strip()
    return int(text) if text.isascii() and text.isdigit() and len(text) < 9 and int(text) <= limits.RANK else None


def known_ids(entry: Entry) -> list[str]:
    """The ids of the entry's job, the best known first. Empty for a job that neither Slurm nor Ray started."""
    labels = entry.labels
    return list(filter(None, (labels.get("ray.submission_id"), slurm_id(labels), labels.get("ray.job_id"))))


def name_of(entry: Entry) -> str:
    """What a user gives `job=` for the entry's job."""
    return [*known_ids(entry), entry.job][0]


def selecting_ids(entry: Entry) -> list[str]:
    """What `job=` matches. As in Slurm, an array's id stands for all of its tasks."""
    whole = (entry.labels.get(label) for label in ("slurm.job_id", "slurm.array_job_id"))
    return [entry.job, *known_ids(entry), *filter(None, whole)]


def names(ids_by_key: Mapping[str, list[str]]) -> dict[str, str]:
    """For each job's key, the best-known id that no other of these jobs has. Empty for a single job."""
    if len(ids_by_key) < 2:
        return {}
    uses = Counter(job_id for ids in ids_by_key.values() for job_id in set(ids))
    return {key: next((job_id for job_id in ids if uses[job_id] == 1), key) for key, ids in ids_by_key.items()}


def names_among(entries: Iterable[Entry]) -> dict[str, str]:
    by_job = {entry.job: entry for entry in entries}
    return names({key: known_ids(entry) for key, entry in by_job.items()})


def ranks_by_job(entries: Iterable[Entry]) -> dict[str, str]:
    """The ranks of each job, as text. Jobs with no ranks are left out."""
    ranks: dict[str, list[int]] = {}
    for entry in entries:
        if entry.rank is not None:
            ranks.setdefault(entry.job, []).append(entry.rank)
    return {job: format_ranks(of_job) for job, of_job in ranks.items()}


def in_order(name: str) -> tuple[int, str]:
    """A key that sorts 4711_9 before 4711_10."""
    return len(name), name
