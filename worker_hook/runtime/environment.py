"""Changes our own variables in the job's environment, while the job's other threads may be reading it.

Adding or removing a variable moves the C library's array of them, and a thread that is inside `getenv` then crashes.
Ray's threads call it at any time. Replacing a value is safe, so `startup/boot.py` adds the names, with empty values, as
the hook is turned on.
"""

from __future__ import annotations

import os


def replace(name: str, value: str) -> None:
    """Set the variable, unless the job has removed it."""
    # `in` alone would also find what the job has wiped; see `runtime/isolation/copies.py`.
    if name in list(os.environ):
        os.environ[name] = value
