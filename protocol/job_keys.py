"""The key that all the processes of a job share. A process may need it as it starts, so this imports nothing."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

SLURM_LABELS = {
    "slurm.cluster": "SLURM_CLUSTER_NAME",
    "slurm.job_id": "SLURM_JOB_ID",
    "slurm.array_job_id": "SLURM_ARRAY_JOB_ID",
    "slurm.array_task_id": "SLURM_ARRAY_TASK_ID",
    "slurm.step_id": "SLURM_STEP_ID",
    "slurm.node": "SLURMD_NODENAME",
}
_SAME_LAUNCH = (("TORCHELASTIC_RUN_ID",), ("MASTER_ADDR", "MASTER_PORT"), ("PMIX_NAMESPACE",))


def key_of(environment: "Mapping[str, str]", host: str, session: int) -> str:
    """The key of a process's job. With no Slurm job, the processes that one command started count as a job."""
    return slurm_id(slurm_labels(environment)) or launch_key(environment, host) or f"{host}:{session}"


def launch_key(environment: "Mapping[str, str]", host: str) -> str:
    """A key shared by all the ranks of one launch. Empty for a process that is no rank."""
    for names in _SAME_LAUNCH:
        values = [environment.get(name) or "none" for name in names]
        if "none" not in values:
            return ":".join(host if value in ("localhost", "127.0.0.1") else _shortened(value) for value in values)
    return ""


def _shortened(value: str) -> str:
    """Users type a job's key. Of a UUID, such as torchrun makes up, the first part tells jobs apart."""
    parts = value.split("-")
    return parts[0] if [len(part) for part in parts] == [8, 4, 4, 4, 12] else value


def slurm_labels(environment: "Mapping[str, str]") -> dict[str, str]:
    return {label: environment[name] for label, name in SLURM_LABELS.items() if name in environment}


def slurm_id(labels: "Mapping[str, str]") -> str:
    """The job's id as squeue shows it: 4711, or 4711_3 for a task of an array. Empty outside Slurm."""
    array, task = labels.get("slurm.array_job_id"), labels.get("slurm.array_task_id")
    return f"{array}_{task}" if array and task else labels.get("slurm.job_id", "")
