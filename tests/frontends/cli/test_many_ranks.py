"""Whole jobs of plain processes: folded answers, groups, mutes and caps, and jobs that hang."""

import json
import signal

import psutil
import pytest

from tests.support.world import eventually

RANKS = """
    import os, time
    def work(rank):
        loss = float("nan") if rank == 7 else 0.5
        breakpoint()
        if rank % 2:
            loss = 1
        else:
            loss = 2
        print(f"rank {{rank}} loss {{loss}}")
    for rank in {ranks}:
        if os.fork() == 0:
            os.environ.update(RANK=str(rank), WORLD_SIZE="16", SLURM_CPUS_PER_TASK="2", SLURM_GPUS_PER_TASK="1")
            work(rank)
            raise SystemExit
    for rank in {ranks}:
        os.wait()
"""
LOOP = """
    import os, time
    def hit():
        breakpoint()
    for _ in range(5):
        hit()
    print("five hits")
    while not os.path.exists("again"):
        time.sleep(0.01)
    hit()
"""


def test_ls_and_eval_fold_and_nobody_holds_up_the_rest(world, broker):
    world.job(RANKS.format(ranks=[*range(10), 12]))
    entries = {entry["rank"]: entry for entry in world.ls(wait=11)}
    table = world.cli("ls").splitlines()
    assert table[1].split()[:3] == ["(11)", "work", "0-9,12"]
    assert table[2:] == [
        "  holding 22 CPUs and 11 GPUs",
        "11 pauses, holding 22 CPUs and 11 GPUs",
        "Not arrived: ranks 10-11,13-15 of 16",
    ]
    assert world.cli("eval", "all", "loss") == "0.5  ranks 0-6,8-9,12\nnan  rank 7\n"
    session = world.client().attach("rank=1")
    psutil.Process(entries[2]["pid"]).send_signal(signal.SIGSTOP)
    expression = "time.sleep(600) if rank == 3 else 1 // (rank - 4) * 0"
    groups = json.loads(world.cli("eval", "all", expression, "--json", "--deadline", "10s"))
    assert [(group["value"], (group["error"] or "")[:10], group["ranks"]) for group in groups] == [
        ("0", "", [0, 5, 6, 7, 8, 9, 12]),
        (None, f"held by {session.entry.holder}"[:10], [1]),
        (None, "no answer:", [2]),
        (None, "no answer ", [3]),
        (None, "ZeroDivisi", [4]),
    ]
    assert groups[1]["ids"] == [entries[1]["id"]]
    assert world.cli("eval", "rank=3", "rank") == "3  rank 3\n"


def test_a_group_folds_output_shows_who_diverges_and_focuses(world, broker):
    job = world.job(RANKS.format(ranks=[0, 1, 2, 3]))
    world.ls(wait=4)
    assert "Or add --group" in world.error("attach", "all", "-c", "p 1")
    terminal = world.terminal("raydbg", "attach", "all", "--group")
    terminal.enter("tasks", prompt="[ranks 0-3] (Pdb)")
    terminal.shows("No other task is paused.")
    terminal.enter("p loss")
    terminal.shows("[ranks 0-3]\n0.5\n")
    for line in ("n", "n"):
        terminal.enter(line)
    terminal.shows("Diverged: ranks 0,2 at job.py:8; ranks 1,3 at job.py:6")
    terminal.enter("focus rank=3")
    terminal.enter("rank = 33", prompt="[rank 3] (Pdb)")
    terminal.enter("focus")
    terminal.enter("c", prompt="[ranks 0-3] (Pdb)")
    terminal.finish()
    assert ("rank 33 loss 1" in job.finish(), job.output.count("loss")) == (True, 4)


def hits(world):
    return [(mute["why"], mute["hits"]) for mute in json.loads(world.cli("mutes", "--json"))]


def test_a_mute_counts_its_hits_and_can_be_undone(world, broker):
    job = world.job(LOOP)
    world.ls(wait=1)
    world.cli("continue", "all", "--mute")
    job.says("five hits")
    eventually(lambda: hits(world) == [("muted", 4)])
    assert "Skipped 4 hits at job.py:3: muted" in world.cli("ls")
    assert "no muted breakpoint" in world.error("unmute", "other.py:3")
    world.cli("unmute", "job.py:3")
    assert hits(world) == []
    (world.folder / "again").touch()
    assert world.ls(wait=1)[0]["line"] == 3


def test_a_job_wide_mute_covers_later_processes_of_that_job_only(world, broker):
    file = world.write("breakpoint()")
    first = world.job(file, SLURM_JOB_ID="7")
    world.ls(wait=1)
    world.cli("continue", "all", "--mute", "--job")
    first.finish()
    assert "1 time (muted)" in world.job(file, SLURM_JOB_ID="7").finish()
    assert hits(world) == [("muted", 1)]
    world.job(file, SLURM_JOB_ID="8")
    assert world.ls(wait=1)[0]["job"] == "8"


def test_raydbg_ranks_and_the_cap(world, broker):
    job = world.job(RANKS.format(ranks=list(range(6))), RAYDBG_RANKS="0, 2-5", RAYDBG_MAX_PAUSES="2")
    eventually(lambda: hits(world) == [("capped", 3)])
    job.says("rank 1 passes job.py:4, since RAYDBG_RANKS")
    assert len(world.ls()) == 2
    assert "Skipped 3 hits at job.py:4: over RAYDBG_MAX_PAUSES" in world.cli("ls")
    world.cli("continue", "all")
    assert job.finish().count("RAYDBG_MAX_PAUSES sets that cap") == 3


HUNG = """
    import os, sys, threading, time
    def spin(going=True, steps=0):
        while going:
            steps = 1
        print("free", sys.gettrace())
    def block():
        open("gate").read()
        print("through")
    if os.environ["RANK"] == "2":
        threading.Thread(target=spin).start()
    else:
        block()
"""


def test_stacks_and_pause_reach_processes_that_never_paused(world, broker):
    world.run("mkfifo", "gate")
    file = world.write(HUNG)
    jobs = [world.job(file, RANK=str(rank), RAYDBG_WATCH="1") for rank in range(4)]
    assert {entry["state"] for entry in world.ls("--running", wait=4)} == {"running"}
    assert (world.ls(), psutil.Process(jobs[0].pid).num_threads()) == ([], 3)  # With the link and the resting one.

    def all_are_in_place():
        tree = world.cli("stacks")
        return "`- " in tree and "<- ranks 0-1,3\n|  block  job.py:7" in tree and "spin" in tree

    eventually(all_are_in_place)
    jobs[3].send_signal(signal.SIGSTOP)
    tree = world.cli("stacks", "--locals", "--deadline", "3")
    assert all(text in tree for text in ("job.py:12  <- ranks 0-1,3\n", "<- rank 2\n", "going = True"))
    assert "(stopped by a signal or a debugger)  <- rank 3" in tree
    assert "Not answering: rank 3" in world.cli("stacks", "--deadline", "3", "--address", world.address())
    assert "stop it first with: raydbg pause" in world.error("attach", "rank=2", "-c", "c")
    assert "paused at job.py:" in world.cli("pause", "rank=2")
    assert [(entry["reason"], entry["function"]) for entry in world.ls()] == [("interrupt", "spin")]
    world.attach("rank=2", "going = False", "c")
    assert "free None" in jobs[2].finish()
    assert "blocked in a C call or a library at job.py:7" in world.cli("pause", "rank=0", status=1)
    (world.folder / "gate").write_text("")
    assert world.ls(wait=1)[0]["line"] == 8


LIBRARY = """
    import dataclasses, time
    @dataclasses.dataclass
    class Output:
        loss: float
    def train(callback, steps):
        while True:
            for _ in range(steps):
                time.sleep(0.01)
                Output(0.5)
            callback()
"""


@pytest.mark.parametrize(("steps", "file"), [(20, "job.py"), (10**9, "trainer.py")])
def test_pause_stops_on_a_line_that_has_source(world, broker, steps, file):
    world.write(LIBRARY, "site-packages/trainer.py")
    source = f"import trainer\ndef callback():\n    pass\nprint('up')\ntrainer.train(callback, {steps})"
    world.job(source, PYTHONPATH="site-packages").says("up")
    assert f"paused at {file}:" in world.cli("pause", "all")
