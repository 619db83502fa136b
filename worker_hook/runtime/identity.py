"""A process's id, which the process and a node agent each work out for themselves."""

from __future__ import annotations

import os
from _blake2 import blake2b

from ...protocol.ls_entry import ID_LENGTH, id_from


def process_id(pid: int) -> str:
    """A hash of facts that no other process shares. Where the system does not give them, the id is random."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as status:
            started = status.read().rpartition(b") ")[2].split()[19]
        with open("/proc/sys/kernel/random/boot_id", "rb") as boot:
            facts = (pid, started, os.stat(f"/proc/{pid}/ns/pid").st_ino, os.uname().nodename, boot.read())
        return id_from(blake2b(repr(facts).encode()).digest())
    except (OSError, IndexError):
        return id_from(os.urandom(ID_LENGTH))
