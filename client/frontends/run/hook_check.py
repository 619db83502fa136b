"""Notices a job whose Python has no raydbg, as in a project's own environment, where breakpoints would do nothing."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator

_RUNS_PYTHON_HERE = re.compile(r"python[\d.]*|pytest|torchrun|.*\.py")
_TIMEOUT_SECONDS = 30.0


@contextlib.contextmanager
def watching(command: list[str], suffix: str, project_runners: list[str]) -> Iterator[str]:
    """Gives the name of a file, which the hook removes as it starts. Says what to do if that file stays."""
    program = os.path.basename(command[0])
    if not (_RUNS_PYTHON_HERE.fullmatch(program) or program in project_runners):
        yield "1"
        return
    with tempfile.TemporaryDirectory(prefix="raydbg-") as folder:
        file = os.path.join(folder, f"job{suffix}")
        open(file, "x").close()

        def check() -> None:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(file)
                fix = "uv add --dev PATH" if program == "uv" else "pip install PATH"
                text = "raydbg: so far this job has run no Python that has raydbg, so its breakpoints cannot stop it. "
                text += f"Install it in the job's environment: `{fix}`, with the path of your clone of raydbg"
                print(text, end="\r\n" if os.isatty(2) else "\n", file=sys.stderr)

        timer = threading.Timer(_TIMEOUT_SECONDS, check)
        timer.start()
        try:
            yield file
        finally:
            timer.cancel()
        check()
