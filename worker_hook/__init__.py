"""What runs inside a job. docs/architecture.md describes its layers, its threads and its locks.

The names below are shared between `hooks/boot.py` and the layers beneath it. They stand here because every module
that `boot` imported would add about half a millisecond to the start of each Python process.
"""

HOOK = "raydbg.set_trace"  # The value of PYTHONBREAKPOINT that turns raydbg on.
TERMINAL_OWNER = "RAYDBG_TERMINAL_OWNER"  # SESSION:PID of the one process that may read the terminal.
UNDER_RUN = "RAYDBG_UNDER_RUN"  # Set by `raydbg run`, whose terminal is the prompt's.

# The calls of breakpoint() that this process skips: id of the code -> offset of the call -> hits not yet reported.
# `pausing/skips.py` fills it, so that a muted breakpoint in a hot loop costs two look-ups.
skipped_calls: "dict[int, dict[int, int]]" = {}
