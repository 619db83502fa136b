"""What Linux says of a thread: whether it runs, and what it waits for. This works on any of the user's processes."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import time

# The system calls in which a thread waits, by their numbers on x86-64 and on 64-bit ARM.
_CALLS = {
    "reads": ((0, 17, 19, 45, 47), (63, 67, 65, 207, 212)),
    "writes to": ((1, 18, 20, 44, 46, 74, 75), (64, 68, 66, 206, 211, 82, 83)),
    "waits for a lock on": ((72, 73), (25, 32)),
    "waits for a connection on": ((43, 288), (202, 242)),
    "connects": ((42,), (203,)),
    "opens a file": ((2, 257), (56,)),
    "waits for input": ((7, 271, 232, 281, 441), (73, 22, 441)),
    "selects": ((23, 270), (72,)),
    "sleeps": ((35, 230, 34, 130, 128), (101, 115, 133, 137)),
    "waits on a lock": ((202,), (98,)),
    "waits for a child process": ((61, 247), (260, 95)),
}
_TAKE_A_DESCRIPTOR = ("reads", "writes to", "waits for a lock on", "waits for a connection on")
SHARED_LOCK = "waits on a lock that processes share"
_NOT_IO = {"sleeps": "sleep", "waits on a lock": "lock", SHARED_LOCK: "lock", "waits for a child process": "lock"}
_FUTEX_PRIVATE = 128
_FORKED_WITHOUT_EXEC = 0x40
_THREADS_CPU_CLOCK = 6  # With the thread's id, the number of its clock, as `pthread_getcpuclockid` makes it.
_STREAMS = {0: "its stdin, ", 1: "its stdout, ", 2: "its stderr, "}
# Where the call itself may not be read, the name of the kernel's function says less.
_KERNEL_FUNCTIONS = {"futex": "waits on a lock", "nanosleep": "sleeps", "do_wait": "waits for a child process"}


def read(pid: int, thread: int, name: str) -> str:
    """One of the thread's files in /proc. Empty if the file is gone, or may not be read."""
    try:
        with open(f"/proc/{pid}/task/{thread}/{name}", "rb", buffering=0) as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def tasks_of(pid: int) -> list[int]:
    """The kernel's numbers for the process's threads. Empty if it has gone."""
    try:
        return list(map(int, os.listdir(f"/proc/{pid}/task")))
    except OSError:
        return []


def status(pid: int, thread: int) -> dict[str, str]:
    return dict(line.partition(":\t")[::2] for line in read(pid, thread, "status").splitlines())


def stat(pid: int, thread: int) -> list[str]:
    """The fields that follow the thread's name: its state, its parent's pid, and so on. Empty if it has gone."""
    return read(pid, thread, "stat").rpartition(") ")[2].split()


def is_forked(pid: int) -> bool:
    """Whether it is a copy of its parent, and has started no program of its own."""
    return any(int(flags) & _FORKED_WITHOUT_EXEC for flags in stat(pid, pid)[6:7])


def is_asleep(pid: int, thread: int) -> bool:
    return stat(pid, thread)[:1] not in (["R"], [])


def cpu_seconds(pid: int, thread: int) -> float | None:
    if pid == os.getpid():  # Unlike reading a file, this keeps the GIL.
        with contextlib.suppress(OSError):
            return time.clock_gettime(~thread << 3 | _THREADS_CPU_CLOCK)
    ticks = stat(pid, thread)[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") if ticks else None


def run_and_queue_seconds(pid: int, thread: int) -> tuple[float, float] | None:
    """The thread's exact time on a core, and in the queue for one. None where the kernel does not count those."""
    figures = read(pid, thread, "schedstat").split()
    return (int(figures[0]) / 1e9, int(figures[1]) / 1e9) if len(figures) == 3 and figures[2] != "0" else None


def own_number(pid: int, thread: int) -> int:
    """What the process calls this thread. In a container, that may be another number than the one we see."""
    return int(status(pid, thread).get("NSpid", str(thread)).split()[-1])


def activity(pid: int, thread: int) -> tuple[float, int] | None:
    """The thread's seconds on a core, and how often it has left one."""
    seconds = cpu_seconds(pid, thread)
    if seconds is not None and pid == os.getpid():  # Those seconds are exact, so they show every turn on a core.
        return seconds, 0
    switches = sum(int(value) for name, value in status(pid, thread).items() if name.endswith("ctxt_switches"))
    return None if seconds is None else (seconds, switches)


def wait_of(pid: int, thread: int) -> tuple[str, str]:
    """The kind of the thread's wait (io, lock, sleep or stopped), and a description. Both are empty if it runs."""
    state = "".join(stat(pid, thread)[:1])
    if state in ("T", "t"):
        return "stopped", "is stopped by a signal or a debugger"
    if state not in ("S", "D"):
        return "", ""
    call = read(pid, thread, "syscall").split()
    function = read(pid, thread, "wchan")
    words = _words_for(call, function)
    if words == "waits on a lock" and _name_of(call) and not int(call[2], 16) & _FUTEX_PRIVATE:
        words = SHARED_LOCK
    if words in _TAKE_A_DESCRIPTOR:
        descriptor = int(call[1], 16)
        words += f" {_STREAMS.get(descriptor, '')}{_describe(pid, descriptor, is_read=words == 'reads')}"
    kind = _NOT_IO.get(words, "io")
    if not words:
        words = "waits in the kernel" if function in ("", "0") else f"waits in the kernel, in {function}"
    if state == "D":
        words += " (uninterruptibly, as on a disk or a file server)"
    return kind, words


def kind_of_wait(call: list[str], function: str) -> str:
    """Gives io, lock or sleep, from the words of a sleeping thread's `syscall` file, or else from its `wchan`."""
    return _NOT_IO.get(_words_for(call, function), "io")


def _words_for(call: list[str], function: str) -> str:
    words = _name_of(call) or next((phrase for part, phrase in _KERNEL_FUNCTIONS.items() if part in function), "")
    if words == "selects":  # Before Python 3.11, that is how `time.sleep` waits.
        return "waits for input" if int(call[1], 16) else "sleeps"
    return words


def bytes_moved(pid: int, thread: int) -> int:
    """How many bytes the thread has read and written. `recv` and `send` do not count."""
    counts = dict(line.partition(": ")[::2] for line in read(pid, thread, "io").splitlines())
    return int(counts.get("rchar", 0)) + int(counts.get("wchar", 0))


def descriptor_of(pid: int, thread: int) -> tuple[str, int] | None:
    """What the thread waits to do with one descriptor, such as "reads", and that descriptor."""
    call = read(pid, thread, "syscall").split()
    return (words, int(call[1], 16)) if (words := _name_of(call)) in _TAKE_A_DESCRIPTOR else None


def sleep_left(pid: int, thread: int) -> float | None:
    """For a thread in `time.sleep`, at most how many seconds are left. None if that cannot be read."""
    call = read(pid, thread, "syscall").split()
    is_select = _name_of(call) == "selects"
    try:
        with open(f"/proc/{pid}/mem", "rb", 0) as memory:
            (seconds,) = struct.unpack("q", os.pread(memory.fileno(), 8, int(call[5 if is_select else 3], 16)))
    except (OSError, IndexError, ValueError, OverflowError, struct.error):
        return None
    is_deadline = not is_select and int(call[2], 16) == 1  # TIMER_ABSTIME
    return float(seconds + 1 - (time.clock_gettime(time.CLOCK_MONOTONIC) if is_deadline else 0))


def _name_of(call: list[str]) -> str:
    column = {"x86_64": 0, "aarch64": 1}.get(os.uname().machine)
    if column is None or len(call) < 2 or not call[0].isdecimal():
        return ""
    return next((words for words, numbers in _CALLS.items() if int(call[0]) in numbers[column]), "")


def _describe(pid: int, descriptor: int, *, is_read: bool) -> str:
    try:
        target = os.readlink(f"/proc/{pid}/fd/{descriptor}")
    except OSError:
        return f"descriptor {descriptor}"
    kind, _, inode = target.partition(":[")
    if kind == "socket":
        return f"a socket{_tcp_peer(pid, inode[:-1])}"
    if kind == "pipe":
        return "an empty pipe" if is_read else "a full pipe"
    return target


def _tcp_peer(pid: int, inode: str) -> str:
    for family, table in ((socket.AF_INET, "tcp"), (socket.AF_INET6, "tcp6")):
        for row in map(str.split, read(pid, pid, f"net/{table}").splitlines()):
            if row[9:10] == [inode] and not row[2].endswith(":0000"):
                host, _, port = row[2].partition(":")
                packed = b"".join(bytes.fromhex(host[start : start + 8])[::-1] for start in range(0, len(host), 8))
                return f" to {socket.inet_ntop(family, packed)}, port {int(port, 16)}"
    return ""
