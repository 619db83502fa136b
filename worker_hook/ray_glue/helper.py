"""Asks a Ray cluster things from a short-lived process.

A job's forked child cannot call the GCS, and the job itself should not have to hold Ray's task table.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from typing import IO

from . import adapter, locate

MARK = "raydbg-answer "


def start(question: str, out: int | IO[bytes]) -> subprocess.Popen[bytes]:
    environment = {**os.environ, "PYTHONBREAKPOINT": "0"}
    command = [sys.executable, "-c", f"from {__name__} import main; main({question!r})"]
    return subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=out)


def answer_in(output: bytes) -> str:
    """Raises RuntimeError, with the helper's last words, if it gave none."""
    lines = output.decode("utf-8", "replace").strip().splitlines()
    for line in lines:
        if line.startswith(MARK):
            return line[len(MARK) :]
    raise RuntimeError(lines[-1][:200] if lines else "it did not answer in time")


def main(question: str) -> None:
    import ray

    job, _, gcs = os.environ[locate.CLUSTER].partition("@")
    ray.init(address=gcs, log_to_driver=False, logging_level="ERROR")
    if question == "broker":
        answer = adapter.kv_get(f"worker:{job}") or locate.start_broker(job)
    else:
        from . import tables_adapter

        answer = json.dumps(tables_adapter.demands(), default=vars)
    print(f"\n{MARK}{answer}", flush=True)
