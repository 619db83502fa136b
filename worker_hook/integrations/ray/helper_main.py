"""The program that `helper.py` starts. It joins the cluster, prints one answer and ends."""

from __future__ import annotations

import json
import os
import signal
import sys

import ray

from ... import RAY_CLUSTER
from ...features.snapshots import to_head
from . import adapter, broker, tables_adapter
from .helper import ANSWER_MARK, Question


def main(question: str) -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # The thread that started this process blocks them all.
    job, _, gcs = os.environ[RAY_CLUSTER].partition("@")
    ray.init(address=gcs, log_to_driver=False, logging_level="ERROR")
    if Question(question) is Question.BROKER:
        answer = adapter.kv_get(f"worker:{job}") or broker.start(job, in_helper=True)
    elif Question(question) is Question.DELIVER:
        to_head.send(sys.argv[1])
        answer = "done"
    else:
        answer = json.dumps(tables_adapter.read().demands, default=vars)
    print(f"\n{ANSWER_MARK}{answer}", flush=True)
