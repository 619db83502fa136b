"""Broker records: how clients and jobs find a broker through a shared home folder.

A record is a hint. Its pid says nothing on another host, so only dialling tells whether the broker lives.
"""

from __future__ import annotations

import dataclasses
import os
import socket
import time

from ..common.errors import BadInput
from ..protocol.address import Address, Endpoint, parse_address, parse_endpoint
from . import home

TOUCH_SECONDS = 30.0
_STALE_SECONDS = 10 * TOUCH_SECONDS
_FORGET_SECONDS = 7 * 86400


@dataclasses.dataclass(frozen=True)
class Record:
    id: str
    address: Address
    host: str
    pid: int
    listens_on: Endpoint  # Where its own host reaches it, whatever it advertises.
    kind: str  # manual, ray or run
    started: float
    slurm_job: str = ""
    slurm_node: str = ""
    python: str = ""
    slurm_cluster: str = ""
    slurm_array_task: str = ""  # Such as 4711_3.
    idle: float = 0.0  # Seconds since the broker last touched the file.

    @property
    def file(self) -> str:
        return home.path("brokers", f"{self.id}.json")

    @property
    def stale(self) -> bool:
        return self.idle > _STALE_SECONDS

    @property
    def slurm_id(self) -> str:
        """The broker's Slurm job id, as squeue shows it."""
        return self.slurm_array_task or self.slurm_job

    @property
    def is_this_jobs(self) -> bool:
        """Whether the broker is in this process's Slurm job. Outside Slurm: whether the broker is outside it too."""
        clusters = {self.slurm_cluster, os.environ.get("SLURM_CLUSTER_NAME", "")} - {""}
        return self.slurm_job == os.environ.get("SLURM_JOB_ID", "") and len(clusters) < 2

    @property
    def local(self) -> bool:
        return self.host == socket.gethostname()

    @property
    def dialled(self) -> Address:
        if not self.local or self.listens_on in self.address.endpoints[:1]:
            return self.address
        return dataclasses.replace(self.address, endpoints=(self.listens_on, *self.address.endpoints))

    def save(self) -> None:
        fields = {**vars(self), "address": self.address.reveal(), "listens_on": str(self.listens_on)}
        del fields["idle"]
        home.write(self.file, fields)

    def remove(self) -> None:
        home.remove(self.file)

    def remove_if_forgotten(self) -> None:
        """Remove a record that has long been idle. Call this after a failed dial; a live broker writes it again."""
        if self.idle > _FORGET_SECONDS:
            self.remove()


def ids() -> set[str]:
    return {name.removesuffix(".json") for name in home.names_in("brokers") if name.endswith(".json")}


def load() -> tuple[list[Record], list[str]]:
    """The records, likeliest first, and what is wrong with those that cannot be read."""
    records, problems = [], []
    for record_id in ids():
        try:
            records.append(_read(home.path("brokers", f"{record_id}.json")))
        except FileNotFoundError:
            pass
        except home.Damaged as error:
            problems.append(str(error))
    records.sort(key=lambda record: (not record.is_this_jobs, record.stale, bool(record.slurm_job), -record.started))
    return records, problems


def _read(file: str) -> Record:
    fields = home.read(file)
    try:
        return Record(
            os.path.basename(file).removesuffix(".json"),
            parse_address(fields["address"]),
            str(fields["host"]),
            int(fields["pid"]),
            parse_endpoint(fields["listens_on"]),
            str(fields["kind"]),
            float(fields["started"]),
            str(fields.get("slurm_job", "")),
            str(fields.get("slurm_node", "")),
            str(fields.get("python", "")),
            str(fields.get("slurm_cluster", "")),
            str(fields.get("slurm_array_task", "")),
            time.time() - os.stat(file).st_mtime,
        )
    except (KeyError, TypeError, ValueError, AttributeError, BadInput):
        raise home.Damaged(f"{file} is not a broker record; delete it") from None
