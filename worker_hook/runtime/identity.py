"""A process's id, which the process and a node agent each work out for themselves."""

from __future__ import annotations

import os
from _blake2 import blake2b

from ...protocol.ls_entry import PROCESS_ID_LENGTH, id_from


def own_id() -> str:
    return process_id("self", os.getpid())


def process_id(name_in_proc: str, own_pid: int) -> str:
    """A hash of facts that no other process shares. Where the system does not give them, the id is random.

    A process in a container has another pid and host name than a node agent sees. `own_pid` is what it calls itself.
    """
    try:
        with open(f"/proc/{name_in_proc}/stat", "rb") as status:
            started = status.read().rpartition(b") ")[2].split()[19]
        with open("/proc/sys/kernel/random/boot_id", "rb") as boot:
            facts = (own_pid, started, os.stat(f"/proc/{name_in_proc}/ns/pid").st_ino, boot.read())
        return id_from(blake2b(repr(facts).encode()).digest(), PROCESS_ID_LENGTH)
    except (OSError, IndexError):
        return id_from(os.urandom(PROCESS_ID_LENGTH), PROCESS_ID_LENGTH)
