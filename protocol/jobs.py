"""What a process's variables say of its job and rank, and the ids by which people know their jobs.

An entry's `job` is only a key.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

from . import limits
from .ls_entry import Entry

# Beside PYTHONBREAKPOINT. A process of our own gets each as "0". `worker_hook/hooks/boot.py` repeats them.
TURN_THE_HOOK_ON = ("RAYDBG_BREAK", "RAYDBG_NAN", "RAYDBG_POST_MORTEM", "RAYDBG_WATCH")
SLURM_LABELS = {
    "slurm.cluster": "SLURM_CLUSTER_NAME",
    "slurm.job_id": "SLURM_JOB_ID",
    "slurm.array_job_id": "SLURM_ARRAY_JOB_ID",
    "slurm.array_task_id": "SLURM_ARRAY_TASK_ID",
    "slurm.step_id": "SLURM_STEP_ID",
    "slurm.node": "SLURMD_NODENAME",
}
# The innermost launcher comes first: torchrun sets RANK inside an srun step that has a rank of its own.
_RANKS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("PMIX_RANK", "PMIX_SIZE"),
)
_SAME_LAUNCH = (("TORCHELASTIC_RUN_ID",), ("MASTER_ADDR", "MASTER_PORT"), ("PMIX_NAMESPACE",))


def rank_from(environment: Mapping[str, str], *, in_ray: bool) -> tuple[int | None, int | None, str]:
    """The rank, the number of ranks, and the variable that gave them."""
    # A Ray worker inherits the Slurm or MPI rank of the `ray start` on its node, which is not its own.
    for rank_name, world_name in _RANKS[:1] if in_ray else _RANKS:
        batch_script = rank_name == "SLURM_PROCID" and "SLURM_STEP_ID" not in environment
        if not batch_script and (rank := number_in(environment, rank_name)) is not None:
            return rank, number_in(environment, world_name), rank_name
    return None, None, ""


def key_of(environment: Mapping[str, str], host: str, session: int) -> str:
    """With no Slurm job, the processes that one command started count as a job."""
    return slurm_id(slurm_labels(environment)) or launch_key(environment, host) or f"{host}:{session}"


def launch_key(environment: Mapping[str, str], host: str) -> str:
    """The same in all the ranks that meet each other. Empty for a process that is no rank."""
    for names in _SAME_LAUNCH:
        if "none" not in (values := [environment.get(name) or "none" for name in names]):
            return ":".join(host if each in ("localhost", "127.0.0.1") else each for each in values)
    return ""


def number_in(environment: Mapping[str, str], name: str) -> int | None:
    text = environment.get(name, "").strip()
    return int(text) if text.isascii() and text.isdigit() and len(text) < 9 and int(text) <= limits.RANK else None


def slurm_labels(environment: Mapping[str, str]) -> dict[str, str]:
    return {label: environment[name] for label, name in SLURM_LABELS.items() if name in environment}


def slurm_id(labels: Mapping[str, str]) -> str:
    """As squeue shows it: 4711, or 4711_3 for a task of an array. Empty outside Slurm."""
    array, task = labels.get("slurm.array_job_id"), labels.get("slurm.array_task_id")
    return f"{array}_{task}" if array and task else labels.get("slurm.job_id", "")


def known_ids(entry: Entry) -> list[str]:
    """The best known comes first. None at all for a job that neither Slurm nor Ray started."""
    labels = entry.labels
    return list(filter(None, (labels.get("ray.submission_id"), slurm_id(labels), labels.get("ray.job_id"))))


def selecting_ids(entry: Entry) -> list[str]:
    """What `job=` matches. As in Slurm, an array's id stands for all of its tasks."""
    whole = (entry.labels.get(label) for label in ("slurm.job_id", "slurm.array_job_id"))
    return [entry.job, *known_ids(entry), *filter(None, whole)]


def names(ids_by_key: Mapping[str, list[str]]) -> dict[str, str]:
    """For each job's key, the best-known id that no other of these jobs has. Empty for a single job."""
    if len(ids_by_key) < 2:
        return {}
    users = Counter(each for ids in ids_by_key.values() for each in set(ids))
    return {key: next((each for each in ids if users[each] == 1), key) for key, ids in ids_by_key.items()}


def names_among(entries: Iterable[Entry]) -> dict[str, str]:
    return names({key: known_ids(entry) for key, entry in {each.job: each for each in entries}.items()})


def in_order(name: str) -> tuple[int, str]:
    """A key that sorts 4711_9 before 4711_10."""
    return len(name), name
