"""One row of `raydbg ls`: a pause, or a running process."""

import dataclasses
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, Optional

# No vowels, so that a word is seldom the start of an id; no look-alikes.
ID_LETTERS = "bcdfghjkmnpqrstvwxz"
ID_ALPHABET = ID_LETTERS + "23456789"
ID_LENGTH = 7
PROCESS_ID_LENGTH = 11  # With 7, two processes would have the same in half of all jobs of 100,000.
# Offsets below this are the link's delay, not a wrong clock.
_SKEW_SECONDS = 5.0
_LAST_SECOND = 253_402_300_799
_TIMES = ("paused_at", "resumes_at", "job_ends_at")

PAUSING = "pausing"  # The state of a running thread that `raydbg pause` has asked to stop.

Site = tuple[str, str, int]  # Job, file and line: what mutes and caps apply to.


@dataclass
class Entry:
    id: str
    name: str = ""
    state: str = "paused"
    reason: Optional[str] = None
    host: str = ""
    pid: int = 0
    thread: str = ""
    rank: Optional[int] = None
    file: str = ""
    line: int = 0
    function: str = ""
    paused_at: Optional[float] = None
    resumes_at: Optional[float] = None
    labels: dict[str, str] = field(default_factory=dict)
    process: str = ""
    job: str = ""
    world: Optional[int] = None
    holder: Optional[str] = None
    exception: Optional[str] = None
    cpus: float = 0.0
    gpus: float = 0.0
    cap: int = 0
    job_ends_at: Optional[float] = None  # At Slurm's time limit.
    warning: Optional[str] = None  # A framework's clock that runs on during the pause.
    busy: Optional[str] = None  # The expression that a paused thread has been running for a while.

    @property
    def stopped(self) -> bool:
        return self.state not in ("running", PAUSING)

    @property
    def is_free(self) -> bool:
        """Whether it is stopped, and would take an expression at once."""
        return self.stopped and not (self.holder or self.busy)

    @property
    def listed(self) -> bool:
        """Whether `ls` shows it without --running."""
        return self.state != "running"

    @property
    def site(self) -> Site:
        return self.job, self.file, self.line

    @property
    def where(self) -> str:
        return place(self.file, self.line) if self.file else ""

    def seconds_to_job_end(self, now: float) -> Optional[float]:
        """The seconds until Slurm ends the job. None unless that comes before this pause resumes by itself."""
        end = self.job_ends_at
        return end - now if end is not None and now < end <= (self.resumes_at or end) else None

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), **{name: iso_time(getattr(self, name)) for name in _TIMES}}

    def shifted(self, their_now: float, our_now: float) -> "Entry":
        """This entry, with its times moved from the sender's clock to ours."""
        offset = our_now - their_now
        if abs(offset) < _SKEW_SECONDS:
            return self
        return dataclasses.replace(self, **{name: time + offset for name in _TIMES if (time := getattr(self, name))})


def id_from(data: bytes, length: int = ID_LENGTH) -> str:
    first, *rest = data[:length]
    return ID_LETTERS[first % len(ID_LETTERS)] + "".join(ID_ALPHABET[byte % len(ID_ALPHABET)] for byte in rest)


def place(file: str, line: int) -> str:
    return f"{file.rpartition('/')[2]}:{line}"


def oldest_first(entry: Entry) -> tuple[float, str]:
    return entry.paused_at or 0.0, entry.id


def iso_time(moment: Optional[float]) -> Optional[str]:
    if moment is None:
        return None
    moment = min(max(moment, 0), _LAST_SECOND)
    return datetime.fromtimestamp(moment, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
