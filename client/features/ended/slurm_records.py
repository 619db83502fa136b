"""Reads jobs from squeue, which forgets one some minutes after its end, and from sacct, which a site may lack."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ....common.formats import parse_ranks, parse_size
from ....protocol.features.ended import RECENT_DAYS, SlurmRecord, Step
from ....transport import slurm

_GAP = "\x1f"  # A job's name or folder may have any other character.
_OF_SQUEUE = "JobArrayID JobID Name State SubmitTime StartTime EndTime TimeLimit NodeList WorkDir".split()  # noqa: SIM905
_OF_SQUEUE += ["exit_code", "Reason", "Dependency", "RestartCnt", "STDERR"]
_OF_SACCT = "JobID JobIDRaw JobName State Submit Start End Timelimit NodeList WorkDir".split()  # noqa: SIM905
_OF_SACCT += ["ExitCode", "MaxRSS", "MaxRSSNode"]
_NO_VALUE = ("(null)", "None", "None assigned")
_AS_IT_ENDED_SECONDS = 600.0
ID = re.compile(r"[0-9]{1,10}([_+][0-9]{1,10})?")


def from_squeue() -> list[SlurmRecord] | None:
    """All of the user's jobs that the controller has. None where there is no Slurm. Raises OSError."""
    fields = ",".join(f"{field}:{_GAP}" for field in _OF_SQUEUE)
    output = slurm.own_jobs("--states=all", f"--Format={fields}")
    return None if output is None else parse_squeue(output)


def from_sacct(job: str) -> list[SlurmRecord] | None:
    """Each attempt at that job with its steps, or else the recent jobs. None with no accounting. Raises OSError."""
    which = [f"--jobs={job}"] if job else ["--allocations", f"--starttime=now-{RECENT_DAYS}days"]
    options = ["--noheader", "--parsable2", f"--delimiter={_GAP}", "--noconvert", "--duplicates"]
    output = slurm.answer("sacct", *options, f"--user={os.getuid()}", f"--format={','.join(_OF_SACCT)}", *which)
    return None if output is None else parse_sacct(output)


def down_nodes(record: SlurmRecord) -> dict[str, str]:
    done = slurm.run("sinfo", "--noheader", "--list-reasons", f"--nodes={record.nodes}", f"--format=%n{_GAP}%H{_GAP}%E")
    return {
        node: reason
        for node, since, reason in _rows(done.stdout if done else "", 3)
        if abs((_moment(since) or 0) - (record.ended_at or 0)) < _AS_IT_ENDED_SECONDS
    }


def parse_squeue(output: str) -> list[SlurmRecord]:
    records = []
    for *common, wait_status, reason, dependency, restarts, log_pattern, _ in _rows(output, len(_OF_SQUEUE) + 1):
        record = _record(*common)
        record.status, record.signal = _number(wait_status) >> 8 & 255, _number(wait_status) & 127
        record.reason, record.dependency, record.log_pattern = reason, dependency, log_pattern
        record.restarts = _number(restarts)
        records.append(record)
    return records


def parse_sacct(output: str) -> list[SlurmRecord]:
    records: list[SlurmRecord] = []
    for *common, exit_code, peak, peak_node in _rows(output, len(_OF_SACCT)):
        record = _record(*common)
        status, _, signal = exit_code.partition(":")
        record.status, record.signal, record.is_status_exact = _number(status), _number(signal), False
        job, is_step, step = record.id.partition(".")
        if not is_step:
            records.append(record)
        elif records and records[-1].id == job and record.name != slurm.OUR_STEPS_NAME:
            peak_bytes = parse_size(peak) if re.fullmatch(r"[0-9.]+[KMGT]?", peak) else 0
            found = Step(step, record.state, record.status, record.signal, peak_bytes, peak_node)
            found.started_at, found.ended_at = record.started_at, record.ended_at
            records[-1].steps.append(found)
    return records


def joined(queued: list[SlurmRecord], accounted: list[SlurmRecord]) -> list[SlurmRecord]:
    """One record for each attempt, the oldest first. squeue's is the newer and the more exact, but has no steps."""
    attempts = {(record.number, record.submitted_at): record for record in accounted if record.ended_at}
    for record in queued:
        if (twin := attempts.get((record.number, record.submitted_at))) is not None and record.ended_at:
            record.steps, record.cancelled_by = twin.steps, twin.cancelled_by
        attempts[record.number, record.submitted_at] = record
    return sorted(attempts.values(), key=lambda record: (record.submitted_at, record.ended_at or 0))


def is_named(record: SlurmRecord, job: str) -> bool:
    """As in Slurm, the id of an array or a heterogeneous job stands for all of its parts."""
    whole, part = [*re.split(r"[_+]", record.id), ""][:2]
    if job in (record.id, record.number, whole):
        return True
    array, _, task = job.partition("_")
    if array != whole or not task.isdecimal() or not part.startswith("["):
        return False
    spans = re.findall(r"[0-9]+(?:-[0-9]+)?", re.sub(r"[%:][0-9]+", "", part))
    return any(int(task) in span for text in spans for span in parse_ranks(text))


def _rows(output: str, width: int) -> Iterator[list[str]]:
    for row in (line.split(_GAP) for line in output.split("\n")):
        if len(row) == width:
            yield ["" if cell in _NO_VALUE else cell for cell in row]


def _record(*cells: str) -> SlurmRecord:
    job, number, name, words, submitted, started, ended, time_limit, nodes, folder = cells
    state, _, user = words.partition(" by ")
    record = SlurmRecord(job, number, name, state, _moment(submitted) or 0.0, _moment(started), nodes=nodes)
    record.ended_at = None if state in slurm.NOT_ENDED else _moment(ended)
    record.time_limit, record.folder, record.cancelled_by = slurm.parse_time(time_limit), folder, _user_name(user)
    return record


def _moment(text: str) -> float | None:
    return float(text) if text.isdecimal() else None


def _number(text: str) -> int:
    return int(text) if text.isdecimal() else 0


def _user_name(uid: str) -> str:
    if not uid.isdecimal():
        return uid
    import pwd

    try:
        return pwd.getpwuid(int(uid)).pw_name
    except (KeyError, OverflowError):
        return f"the user {uid}"
