"""The program that `helper.py` starts. It joins the cluster, prints one answer and ends."""

from __future__ import annotations

import json
import os
import pkgutil
import signal
import sys

import ray

from ... import RAY_CLUSTER
from . import adapter, broker, tables_adapter
from .helper import ANSWER_MARK


def main() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # The thread that started this process blocks them all.
    function, argument = sys.argv[1:]
    ray.init(address=os.environ[RAY_CLUSTER].partition("@")[2], log_to_driver=False, logging_level="ERROR")
    print(f"\n{ANSWER_MARK}{pkgutil.resolve_name(function)(argument)}", flush=True)


def start_broker(_: str) -> str:
    """Gives the workers' join string. A broker is started only if none runs."""
    job = os.environ[RAY_CLUSTER].partition("@")[0]
    return adapter.kv_get(f"worker:{job}") or broker.start(job, in_helper=True)


def read_demands(_: str) -> str:
    """What holds resources and what waits for them, as JSON."""
    return json.dumps(tables_adapter.read().demands, default=vars)
