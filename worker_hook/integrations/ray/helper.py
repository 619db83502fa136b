"""Asks a Ray cluster things through a short-lived process, which runs `helper_main.py`.

A job's forked child cannot call the GCS, and the job itself should not have to hold Ray's task table.
"""

from __future__ import annotations

import os
import subprocess
import sys

from ....common import setting_names

ANSWER_MARK = "raydbg-answer "


START_BROKER = f"{__package__}.helper_main:start_broker"
READ_DEMANDS = f"{__package__}.helper_main:read_demands"


def ask(function: str, timeout: float, argument: str = "") -> str:
    """Have the helper call "module:function" with `argument`, and give the text that it returns.

    Raises RuntimeError, with the helper's last words, if it gives no answer.
    """
    environment = {**os.environ, **setting_names.HOOK_OFF}
    environment.pop("RAY_JOB_CONFIG_JSON_ENV_VAR", None)  # It would hand on the job's runtime_env.
    environment["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"  # And this would make one of `uv run`.
    command = [sys.executable, "-c", f"from {__package__}.helper_main import main; main()", function, argument]
    try:
        done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise RuntimeError("it did not answer in time") from None
    lines = (done.stderr + b"\n" + done.stdout).decode("utf-8", "replace").strip().splitlines()
    for line in lines:
        if line.startswith(ANSWER_MARK):
            return line[len(ANSWER_MARK) :]
    raise RuntimeError(lines[-1][:200] if lines else "it said nothing")
