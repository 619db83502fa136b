"""Lets the children of a Ray process, which cannot ask Ray, know their cluster and their job."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ....protocol.ls_entry import Entry

CLUSTER = "RAYDBG_RAYCLUSTER"  # JOB@GCS, where GCS is the address by which this node reaches the cluster.
JOB = "RAYDBG_RAYJOB"  # The job's key, a space, and its submission id if it has one.


def describe(entry: Entry) -> None:
    key, _, submission = os.environ.get(JOB, "").partition(" ")
    if key:
        entry.job, entry.labels["ray.job_id"] = key, key.partition("@")[0]
    if submission:
        entry.labels["ray.submission_id"] = submission
