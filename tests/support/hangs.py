"""Jobs that are stuck, or only look it, until a test lets them go. Then each prints its result."""

import json
import os
import textwrap

from .world import eventually

# Every job begins with this. `up` says that a process is about to reach its place.
_PRELUDE = """
import ctypes, os, sys, threading, time
def say(text):
    os.write(1, f"{text}\\n".encode())
def is_free():
    return os.path.exists("go")
def wait_for_go():
    while not is_free():
        time.sleep(0.05)
def read_the_gate():
    os.read(os.open("gate", os.O_RDWR), 1)
def hold_the_gil():
    ctypes.PyDLL(None).read(os.open("gate", os.O_RDWR), ctypes.create_string_buffer(1), 1)
"""

# One world of ranks plays each case in turn, since importing torch takes longer than all of them. Calls that do not
# match could never end, so those are asynchronous, in groups of their own, and are left as they are.
RANKS = """
import torch, torch.distributed as dist
def is_free():
    return not os.path.exists(f"hold-{case}")

def absent(rank, x):
    secret = 100 + rank
    if rank == 2:
        wait_for_go()
    dist.all_reduce(x)

def gil(rank, x):
    if rank == 1:
        hold_the_gil()
    dist.all_reduce(x)

def mismatch(rank, x):
    group = groups[case]
    left.append(dist.barrier(group, True) if rank == 2 else dist.all_reduce(x.clone(), group=group, async_op=True))
    absent(2, x)

def shapes(rank, x):
    # With rank 0 away, no data moves. gloo would abort on seeing the wrong size.
    if rank:
        left.append(dist.broadcast(torch.ones(4, 16 if rank == 3 else 8), 0, groups[case], True))
    absent(2, x)

def steps(rank, x, seconds):
    stop = torch.zeros(1)
    while not stop:
        time.sleep(seconds)
        stop += rank == 0 and is_free()
        dist.all_reduce(stop)
    dist.all_reduce(x)

def straggler(rank, x):
    steps(rank, x, 0.4 if rank == 3 else 0.01)

def healthy(rank, x):
    steps(rank, x, 0.1)

def pause(rank, x):
    if rank == 1:
        breakpoint()
    dist.all_reduce(x)

def play(rank, cases):
    global case, groups, left
    torch.set_num_threads(1)
    groups, left = {name: dist.new_group(backend="gloo") for name in ("mismatch", "shapes")}, []
    for case in cases:
        x = torch.ones(2)
        say(f"up {case}")
        globals()[case](rank, x)
        say(f"{case} gave {x[0].item():g}")
    case = "died"
    if not is_free():
        # Its child keeps the sockets open, as a data loader's worker does, so the others wait on.
        os._exit(0) if rank == 2 and os.fork() else say("up died")
        wait_for_go()
"""
# Each of the step's tasks forks two ranks.
FORKED = """
first, cases = 2 * int(os.environ.get("SLURM_PROCID", 0)), sys.argv[1:]
for rank in range(first, first + (2 if "SLURM_PROCID" in os.environ else 4)):
    if os.fork() == 0:
        os.environ.update(RANK=str(rank), WORLD_SIZE="4")
        dist.init_process_group("gloo")
        play(rank, cases)
        os._exit(0)
while True:
    try:
        assert os.wait()[1] == 0
    except ChildProcessError:
        break
"""


ALONE = """
def locks(first=threading.Lock(), second=threading.Lock()):
    both = threading.Barrier(2)
    def take(mine, theirs):
        with mine:
            both.wait()
            with theirs:
                pass
    def give_way():
        read_the_gate()
        first.release()
    threading.excepthook = lambda _: None
    pairs = {"ann": (first, second), "bob": (second, first)}
    threads = [threading.Thread(target=take, name=name, args=pair) for name, pair in pairs.items()]
    for thread in (*threads, threading.Thread(target=give_way, daemon=True)):
        thread.start()
    for thread in threads:
        thread.join()

def conditions():
    locks(threading.Condition(threading.Lock()), threading.Condition(threading.Lock()))

def heartbeat():
    done = threading.Event()
    threading.Thread(target=lambda: (wait_for_go(), done.set())).start()
    done.wait()

def signalled():
    lock = threading.Lock()
    lock.acquire()
    threading.Thread(target=lambda: (read_the_gate(), lock.release())).start()
    lock.acquire()

def io():
    read_the_gate()

def gil():
    hold_the_gil()

def busy():
    total = 0
    while not is_free():
        for number in range(100_000):
            total += number % 7
            total %= 1000

def alone(case):
    say("up")
    globals()[case]()
    say(f"{case} is through")
"""
# What `why` must say of each case: the verdict, the ranks that it suspects, and part of its text.
VERDICTS = {
    "absent": ("collective", [2], "Rank 2 has not arrived"),
    "gil": ("collective", [1], "Rank 1 holds the GIL at job.py:12 in hold_the_gil"),
    "straggler": ("straggler", [3], "ranks 0-2 spend"),
    "healthy": ("healthy", [], "looks healthy"),
    "pause": ("paused", [1], "nobody is attached"),
    "shapes": ("collective", [0, 3], "tensors differ in shape or type"),
    "mismatch": ("collective", [2, 3], "These are different collectives"),  # The previous case's calls remain.
}


class Log:
    def __init__(self, file):
        self._file = file

    @property
    def output(self):
        return self._file.read_text() if self._file.exists() else ""


def write(world, *parts, name="job.py"):
    for stale in ("go", "gate"):
        (world.folder / stale).unlink(missing_ok=True)
    os.mkfifo(world.folder / "gate")
    return world.write("".join(map(textwrap.dedent, (_PRELUDE, *parts))), name)


def hold(world, *cases):
    for case in cases:
        (world.folder / f"hold-{case}").touch()


def open_gate(world):
    descriptor = os.open(world.folder / "gate", os.O_RDWR)
    os.write(descriptor, b"!" * 8)
    world.cleanup.callback(os.close, descriptor)


def release(world, case=None):
    if case is None:
        (world.folder / "go").touch()
    else:
        (world.folder / f"hold-{case}").unlink()
    if case in (None, "gil"):
        open_gate(world)


def is_up(job, text="up", times=1):
    eventually(lambda: job.output.count(f"{text}\n") >= times, lambda: f"{text!r} in:\n{job.output}")


def why(world, *arguments):
    """The verdict, its suspects by rank or else by name, and its text."""
    found = json.loads(world.cli("why", "--json", *arguments))
    print(found["text"])
    suspects = [entry["name"] if entry["rank"] is None else entry["rank"] for entry in found["suspects"]]
    return found["verdict"], suspects, found["text"]


def check_verdict(world, case, *arguments):
    verdict, suspects, text = why(world, *arguments)
    assert (verdict, suspects) == VERDICTS[case][:2], text
    assert VERDICTS[case][2] in text
    return text
