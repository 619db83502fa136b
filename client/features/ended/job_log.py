"""Finds an ended job's log, and reads from its end what Slurm has said there. Accounting keeps none of that."""

from __future__ import annotations

import contextlib
import getpass
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from ....protocol.features.ended import LogFacts, SlurmRecord
from ....transport import slurm

_TAIL_BYTES = 1 << 20
_MOST_NAMES = 20_000  # In one folder.
_SLACK_SECONDS = 120.0
_TASKS_END = re.compile(r"srun: error: (\S+): tasks? ([0-9,-]+): ([A-Z][A-Za-z ]*[a-z])")
_NODE_FAILS = r"srun: error: Node failure on (\S+)"
_SIGNALS = {
    "Illegal instruction": 4,
    "Aborted": 6,
    "Bus error": 7,
    "Floating point exception": 8,
    "Killed": 9,
    "Segmentation fault": 11,
}


def read(record: SlurmRecord) -> LogFacts | None:
    """A file that was last written at another time is another job's, or has been reused."""
    earliest, latest = (record.started_at or 0) - _SLACK_SECONDS, (record.ended_at or 0) + _SLACK_SECONDS
    with contextlib.suppress(OSError):
        for path in _candidates(record):
            if path.is_file() and earliest < path.stat().st_mtime < latest:
                with path.open("rb") as file:
                    file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
                    return facts_in(file.read(_TAIL_BYTES).decode(errors="replace"), record, str(path))
    return None


def facts_in(text: str, record: SlurmRecord, file: str) -> LogFacts:
    facts = LogFacts(file)
    if record.state not in ("REQUEUED", "NODE_FAIL", "PREEMPTED") and re.search(
        r"DUE TO (JOB REQ|NODE F|PREEMPT)", text
    ):
        return facts  # It has an earlier attempt's lines too.
    step = rf"(?:StepId=|[Ss]tep |[Jj]ob ){re.escape(record.number)}\b(?:\.(\w+))?"
    patterns = rf"oom[-_]kill event\S* in {step}", rf"{step}\S* exceeded memory limit"
    facts.out_of_memory = sorted({found for pattern in patterns for found in re.findall(pattern, text)})
    nodes = slurm.host_names(record.nodes)
    facts.failed_node = next((node for node in re.findall(_NODE_FAILS, text) if node in nodes), "")
    before_cancel = re.split(r"CANCELLED AT|Job step aborted", text)[0]  # After that, Slurm itself kills the tasks.
    first = _TASKS_END.search(before_cancel)
    if first and first[3] in _SIGNALS and first[1] in nodes and _is_this_jobs(_SIGNALS[first[3]], record, file):
        facts.killed_on, facts.killed_tasks, facts.signal = first[1], first[2], _SIGNALS[first[3]]
    return facts


def _is_this_jobs(signal: int, record: SlurmRecord, file: str) -> bool:
    """srun's lines name no job, and a log with no id in its name may be that of several."""
    ends = [record.signal, record.status % 128, *(step.signal or step.status % 128 for step in record.steps)]
    return signal in ends or bool(re.search(_id_of(record), Path(file).name))


def _id_of(record: SlurmRecord) -> str:
    return rf"(?<![0-9])({re.escape(record.id)}|{re.escape(record.number)})(?![0-9])"


def expanded(record: SlurmRecord) -> str:
    """The name that sbatch makes of a pattern such as logs/%x-%j.out."""
    array, _, task = record.id.partition("_")
    values = {"j": record.number, "A": array, "a": task, "x": record.name, "u": getpass.getuser(), "%": "%"}
    return re.sub(r"%([0-9]?)(.)", lambda found: values.get(found[2], "").zfill(int(found[1] or 0)), record.log_pattern)


def _candidates(record: SlurmRecord) -> Iterator[Path]:
    """Before 24.05, sacct does not know the log. Most people put the job's id in its name."""
    if not record.folder:
        return
    folder = Path(record.folder)
    yield folder / expanded(record)
    yield folder / f"slurm-{record.id}.out"
    has_id = re.compile(rf".*{_id_of(record)}[^0-9]*\.(err|out|log)")
    for place in (folder, folder / "logs", folder / "log"):
        names = itertools.islice(place.iterdir(), _MOST_NAMES) if place.is_dir() else ()
        yield from sorted((path for path in names if has_id.fullmatch(path.name)), key=lambda path: path.suffix)
