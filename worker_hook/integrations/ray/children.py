"""Lets the children of a Ray process, which cannot ask Ray, know their cluster and their job."""

from __future__ import annotations

import os

from ... import RAY_CLUSTER, RAY_JOB

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ....protocol.ls_entry import Entry


def knows_cluster() -> bool:
    return bool(os.environ.get(RAY_CLUSTER))


def describe(entry: Entry) -> None:
    key, _, submission = os.environ.get(RAY_JOB, "").partition(" ")
    if key:
        entry.job, entry.labels["ray.job_id"] = key, key.partition("@")[0]
    if submission:
        entry.labels["ray.submission_id"] = submission
