"""What runs inside a job. docs/architecture.md describes its layers, its threads and its locks.

The names below are shared between `hooks/boot.py`, which the job imports, and the layers beneath it, which are
loaded apart from the job's modules (see `isolation/`). They stand here because every module that `boot` imported
would add to the start of each Python process.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HOOK = "raydbg.set_trace"  # The value of PYTHONBREAKPOINT that turns raydbg on.
TERMINAL_OWNER = "RAYDBG_TERMINAL_OWNER"  # SESSION:PID of the one process that may read the terminal.
UNDER_RUN = "RAYDBG_UNDER_RUN"  # Set by `raydbg run`, whose terminal is the prompt's.

# The calls of breakpoint() that this process skips: id of the code -> offset of the call -> hits not yet reported.
# `pausing/skips.py` fills it, so that a muted breakpoint in a hot loop costs two look-ups.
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
