"""What runs inside a job. docs/architecture.md describes its layers, its threads and its locks.

The names below are shared between `startup/boot.py`, which the job imports, and the layers beneath it, which are
loaded apart from the job's modules (see `runtime/isolation/`). They are here because every module that `boot`
imported would add to the start of each Python process.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HOOK = "raydbg.set_trace"  # The value of PYTHONBREAKPOINT that turns raydbg on.
LAUNCHER = "raydbg.retry"  # The module that runs a script so that a failed statement can be tried again.
TERMINAL_OWNER = "RAYDBG_TERMINAL_OWNER"  # SESSION:PID of the one process that may read the terminal.
UNDER_RUN = "RAYDBG_UNDER_RUN"  # Set by `raydbg run`, whose terminal is the prompt's. It names a file.
NO_HOOK_YET = ".no-hook-yet"  # That file's name ends with this.
PROJECT_RUNNERS = ["conda", "hatch", "mamba", "micromamba", "pdm", "pipenv", "pixi", "poetry", "uv"]
EDITORS = "RAYDBG_EDITORS"  # The ids of the editors that were attached when this job started.
RAY_CLUSTER = "RAYDBG_RAYCLUSTER"  # For a Ray process's children: JOB@GCS, with the GCS's address from this node.
RAY_JOB = "RAYDBG_RAYJOB"  # For a Ray process's children: the job's key, a space, and any submission id.
CANNOT_SAVE = "cannot save a snapshot"  # The start of the warning for a fault of ours while saving.
FAULT_HEADING = "raydbg: RAYDBG_DEBUG is set, so here is the traceback of that fault:\n"
CAPTURE = "_raydbg_capture"  # The attribute under which a task's variables travel with its error.
EXPECTS_ERROR = "RAYDBG_EXPECTS_ERROR"  # "1" inside `with pytest.raises`.
SET_LATER = EDITORS, EXPECTS_ERROR, RAY_CLUSTER, RAY_JOB  # Empty until then. `runtime/environment.py` says why.

# Where a process that starts looks for a marker that something is armed for its job: RAYDBG_HOME/armed/SLURM_JOB_ID.
# The folder beside it says that an editor is attached, whose breakpoints are for its project's new jobs.
MARKERS, NO_SLURM_JOB, FOR_EDITORS = "armed", "no-slurm", "editors"

# How a node agent on Linux wakes a process. `core/process/__init__.py` has the reasons.
WAKE_SIGNAL = 23  # SIGURG, to the main thread. A process with no handler ignores it.
OUR_SIGNAL = 57  # A real-time signal, to the waiting thread. It is also caught while SIGURG's handler is ours.
WAITING_THREAD = "raydbg#"  # That thread's name, as the system shows it. The rank follows, if there is one.
REQUESTING_THREAD = "raydbg-paused"  # The link thread's name while the process is paused and has no broker.
WATCHES_SIGNALS = "watches signals"  # In `done` while the job's own wake-up descriptor would hear of our signals.

# Copies of what `common/setting_names.py` has, which start-up cannot afford to import. Most follow "RAYDBG_".
TURN_THE_HOOK_ON = ("RAYDBG_BREAK", "RAYDBG_NAN", "RAYDBG_POST_MORTEM", "RAYDBG_RETRY", "RAYDBG_WATCH")
SETTINGS = "ADDRESS BREAK DEBUG HANG HOME MAX_PAUSES NAN NOTIFY PEER_GRACE POST_MORTEM PTRACE RANKS".split()  # noqa: SIM905
SETTINGS += ["RETRY", "SNAPSHOT_QUOTA", "SNAPSHOTS", "TIMEOUT", "UPLINK", "WATCH"]
OUR_VARIABLES = "DRIVER_HOOKED DRIVER_SAVES EDITORS EXPECTS_ERROR RAYCLUSTER RAYJOB TERMINAL_OWNER".split()  # noqa: SIM905
OUR_VARIABLES += ["UNDER_RUN", "WARNED"]

# The steps that this process, or its parent before the fork, has taken once. "breakpoints": breakpoint() is ours.
done: "dict[str, None]" = {}

# The calls of breakpoint() that this process skips: id of the code -> offset of the call -> hits not yet reported.
# `core/pausing/skips.py` fills it, so that a muted breakpoint in a hot loop costs two look-ups.
skipped_calls: "dict[int, dict[int, int]]" = {}

# What the interpreter's own modules held before the job could patch them.
_LOADED_FIRST = "_imp _io _signal _thread _warnings _weakref builtins marshal os posix sys time"
AT_START: "dict[str, dict[str, Any]]" = {
    name: dict(vars(sys.modules[name])) for name in _LOADED_FIRST.split() if name in sys.modules
}
AT_START["sys"]["path"] = list(sys.path)
# Python flushes what finalizers print at exit only by freeing these.
AT_START["sys"].update(dict.fromkeys(("stdin", "stdout", "stderr", "__stdin__", "__stdout__", "__stderr__")))
ENVIRONMENT_AT_START: "dict[bytes, bytes]" = dict(AT_START.get("posix", {}).get("environ", ()))
IS_POSIX = "posix" in AT_START
STARTED_AT_NS: int = AT_START["time"]["perf_counter_ns"]() if "time" in AT_START else 0
