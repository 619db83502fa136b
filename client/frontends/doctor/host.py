"""Checks of this host alone: the hook, proxy variables, and limits."""

from __future__ import annotations

import importlib.metadata
import os
import re
import socket
import subprocess
import sys
import threading

from ....common import setting_names
from ....protocol.version import __version__
from .findings import BROKEN, NOTE, OK, CheckResult

_HOOK = "raydbg.set_trace"
_FEW_FILES = 256
_FEW_THREADS = 256


def here(hop: str, status: str, text: str, fix: str = "") -> CheckResult:
    return CheckResult(socket.gethostname(), hop, status, text, fix)


def version() -> CheckResult:
    return here("version", OK, f"raydbg {__version__} on Python {sys.version.split()[0]}")


def hook() -> CheckResult:
    """Check that the hook loads and is on. PYTHONBREAKPOINT being unset is a fault only inside a Slurm or Ray job."""
    probe = [sys.executable, "-c", "import sys; print(sys.breakpointhook.__module__)"]
    environment = {**os.environ, **dict.fromkeys(setting_names.TURN_THE_HOOK_ON, "0"), "PYTHONBREAKPOINT": _HOOK}
    answer = subprocess.run(probe, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if "raydbg" not in answer.stdout:
        fix = "install raydbg with pip into the job's environment, or call raydbg.install() first in the job"
        return here("hook", BROKEN, f"{sys.executable} does not load raydbg.pth at start-up", fix)
    value = os.environ.get("PYTHONBREAKPOINT")
    if value == _HOOK:
        return here("hook", OK, "installed and active")
    in_job = any(name in os.environ for name in ("SLURM_JOB_ID", "RAY_JOB_CONFIG_JSON_ENV_VAR"))
    text = f"installed, but PYTHONBREAKPOINT is {'not set' if value is None else repr(value)} here"
    return here("hook", BROKEN if in_job else NOTE, text, f"in the job: export PYTHONBREAKPOINT={_HOOK}")


def flight_recorder() -> list[CheckResult]:
    """A note if this environment's torch keeps no record of its collectives, as by default before release 2.11."""
    try:
        version = importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        return []
    release = tuple(map(int, re.findall(r"\d+", version)[:2]))
    variable = "TORCH_FR_BUFFER_SIZE" if release >= (2, 8) else "TORCH_NCCL_TRACE_BUFFER_SIZE"
    if os.environ.get(variable, "2000" if release >= (2, 11) else "0") != "0":
        return []
    text = f"the flight recorder of torch {version} is off, so `why` cannot see a collective that waits on a GPU"
    return [here("torch", NOTE, text, f"in the job: export {variable}=2000")]


def proxy() -> CheckResult:
    value = os.environ.get("https_proxy") or os.environ.get("HTTPS_PROXY")
    if not value:
        return here("proxy", OK, "https_proxy is not set")
    shown = re.sub(r"[^/]*@", "", value)  # It may hold a password.
    return here("proxy", OK, f"https_proxy is {shown}; it is tried only after a direct link")


def limits() -> list[CheckResult]:
    if os.name != "posix":
        return []
    import resource

    def named(number: int) -> str:
        return "unlimited" if number == resource.RLIM_INFINITY else str(number)

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    text = f"the limit is {named(soft)}; a broker raises it to {named(hard)}, and needs one for each process"
    files = here("files", BROKEN if 0 <= hard < _FEW_FILES else OK, text, "ask for a higher `ulimit -Hn`")
    most = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    threads = here("threads", NOTE if 0 <= most < _FEW_THREADS else OK, f"the limit is {named(most)}")
    threads.fix = "raise `ulimit -u` or the cgroup's pids.max, or run fewer workers on a node"
    try:
        threading.Thread(target=int).start()
    except RuntimeError:
        threads.status, threads.text = BROKEN, "no thread can start"
    return [files, threads]
