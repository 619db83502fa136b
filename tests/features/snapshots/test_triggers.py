"""When a snapshot is saved, and how many."""

import json
import os
import stat
import sys
import time

import pytest

from raydbg.protocol.features import snapshots as limits
from raydbg.storage import snapshot_folder
from tests.support import inside, loops
from tests.support.snapshots import ask, listed, named_in
from tests.support.world import HOOK, eventually

FAILS = """
    def mean(batch):
        return sum(batch) / len(batch)
    mean([])
"""


def files_of(world):
    return sorted((world.home / "snapshots").glob("*"))


def test_a_failure_leaves_one_private_file_and_one_line_that_opens_it(world):
    log = world.job(f"import os; os.umask(0o277)\nif 1:{FAILS}").finish(1)
    (file,), (name,) = files_of(world), named_in(log)
    assert log.count("raydbg: ") == 1
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    (row,) = listed(world)
    assert (row["id"], row["path"], row["bytes"]) == (name, str(file), file.stat().st_size)
    assert (row["function"], row["line"], row["reason"]) == ("mean", 4, "exception")
    assert row["exception"] == "ZeroDivisionError: division by zero"
    assert world.script("open", name, "-c", "p batch").endswith("\n[]\n")


def test_ls_mentions_a_snapshot_with_a_broker_and_without(world):
    (name,) = named_in(world.job(FAILS).finish(1))
    assert f"raydbg open {name}" in world.error("ls", status=3)
    world.broker()
    assert f"raydbg open {name}" in world.cli("ls")
    assert world.ls() == []


def test_each_run_from_one_shell_is_a_failure_of_its_own(world):
    world.write("import sys\nrun = sys.argv[1]\n1 / 0")
    world.start("sh", "-c", f"for run in 1 2 3 4 5; do {sys.executable} job.py $run; done", env=HOOK).finish(1)
    assert len(listed(world)) == 5
    assert ask(world, "p run") == ["'5'"]


@pytest.mark.parametrize(
    "source",
    [
        "raise SystemExit(3)",
        "raise KeyboardInterrupt",
        "import sys\ntry:\n    1 / 0\nexcept Exception:\n    sys.excepthook(*sys.exc_info())",
        "import code\ncode.InteractiveInterpreter().runsource('1 / 0')",
        "import os\nos.environ['RAYDBG_SNAPSHOTS'] = '0'\n1 / 0",
    ],
    ids=["exit", "ctrl-c", "handled", "a console's", "turned off"],
)
def test_what_is_no_failure_leaves_none(world, source):
    job = world.job(source)
    job.wait()
    assert "raydbg" not in job.output.replace(str(world.folder), "")
    assert not world.home.exists()


def test_a_job_with_an_excepthook_of_its_own(world):
    log = world.job(f"import sys; sys.excepthook = lambda *_: print('mine')\nif 1:{FAILS}").finish(1)
    assert log.startswith("mine\n")
    assert ask(world, "p batch") == ["[]"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_of_multiprocessing(world, method):
    world.job(f"""
        import multiprocessing
        def work(shard):
            raise ValueError(shard)
        if __name__ == "__main__":
            multiprocessing.get_context({method!r}).Process(target=work, args=(7,)).start()
    """).finish()
    assert ask(world, "p shard") == ["7"]


def test_a_pools_worker_comes_before_the_parent_that_raises_its_error_again(world):
    world.job("""
        import multiprocessing
        def work(shard):
            return 1 / shard
        multiprocessing.get_context("fork").Pool(1).map(work, [1, 0])
    """).finish(1)
    assert [row["function"] for row in listed(world)] == ["work", "get"]


def test_a_frozen_clock_does_not_date_the_snapshot(world):
    began = time.time()
    world.job("import freezegun\nfreezegun.freeze_time('2001-01-01').start()\n1 / 0").finish(1)
    assert began <= world.client().snapshots()[0].header.happened_at <= time.time()


def test_many_ranks_on_one_line_leave_a_few_and_the_earliest_is_whole_when_any_has_ended(world):
    job = world.job(f"""
        import multiprocessing, os, signal, sys, time
        {inside.module("raydbg.worker_hook.features.snapshots.triggers")}
        {inside.module("raydbg.worker_hook.features.snapshots.keeping")}
        def work(rank, go):
            os.environ["RANK"] = str(rank)
            ballast = [[str(number)] for number in range(5000 if rank == 17 else 0)]
            go.wait()
            while rank != 17 and not os.path.exists("failed"):
                time.sleep(0.01)
            raise ValueError(rank)
        class Stderr:
            write = flush = staticmethod(lambda *_: None)
        context = multiprocessing.get_context("fork")
        go, sys.stderr = context.Event(), Stderr
        ranks = [context.Process(target=work, args=(rank, go)) for rank in range(40)]
        for process in ranks:
            process.start()
        go.set()
        while not os.path.isdir(os.environ["RAYDBG_HOME"] + "/snapshots"):
            time.sleep(0.001)
        open("failed", "w").close()
        os.wait()
        for process in ranks:  # As a launcher does.
            process.kill()
    """)
    job.finish()
    rows = listed(world)
    assert rows[0]["rank"] == 17
    assert len(rows) <= 2 * limits.KEPT_OF_A_KIND  # A rank may have been killed before it could prune.
    assert ask(world, "p rank") == ["17"]


def test_a_post_mortem_saves_one_as_it_begins_and_no_second_as_the_job_ends(world, broker):
    job = world.job(FAILS, RAYDBG_POST_MORTEM="1")
    world.ls(wait=1)
    assert len(listed(world)) == 1
    world.cli("continue", "all")
    assert len(named_in(job.finish(1))) == 1


def test_a_pause_that_nobody_comes_to(world):
    world.job("step = 9\nbreakpoint()", RAYDBG_TIMEOUT="0.5").finish()
    assert [(row["cause"], row["reason"], row["line"]) for row in listed(world)] == [("pause", "breakpoint", 2)]
    assert ask(world, "p step") == ["9"]


def test_the_command_saves_a_held_pause_and_a_running_process_and_leaves_them_so(world, broker):
    paused, session = world.session("import time\nmine = 'paused'\nbreakpoint()")
    running = world.job("import time\nmine = 'running'\nprint('up')\nwhile True: time.sleep(0.1)", "loop.py")
    running.says("up")
    for job, name in ((paused, "'paused'"), (running, "'running'")):
        said = world.cli("snapshot", f"pid={job.pid}")
        assert ask(world, "p mine", which=said.split()[-1]) == [name]
    assert session.run("p mine") == "'paused'\n"
    eventually(lambda: loops.is_at_rest(running), "the running job to be as it was")


def test_from_code_with_the_hook_off(world):
    source = """
        import pathlib, raydbg
        for step in range(2):
            print(raydbg.snapshot(), raydbg.snapshot(pathlib.Path("my file")))
        print(raydbg.snapshot("job.py"), open("job.py").read(6))
    """
    log = world.run(sys.executable, world.write(source)).stdout.splitlines()
    assert [ask(world, "p step", which=row["id"]) for row in listed(world)] == [["1"], ["0"]]
    assert log[1] == f"{listed(world)[0]['path']} {world.folder / 'my file'}"
    assert ask(world, "p step", which=world.folder / "my file") == ["1"]
    assert log[2] == "None import"


def test_another_folder_is_listed_without_the_variable(world):
    (name,) = named_in(world.job(FAILS, RAYDBG_SNAPSHOTS="~/scratch/my runs").finish(1))
    assert [os.path.dirname(row["path"]) for row in listed(world)] == [str(world.folder / "scratch/my runs")]
    assert ask(world, "p batch", which=name) == ["[]"]


@pytest.mark.parametrize(("number", "size"), [(limits.QUOTA_FILES, 1), (4, int(0.9 * (10 << 20)) // 4)])
def test_the_quota_takes_the_oldest_automatic_ones_only(world, number, size):
    folder = world.home / "snapshots"
    folder.mkdir(parents=True)
    stamps = [snapshot_folder.stamp(time.time() - 1000 + offset) for offset in range(number)]
    automatic = [
        folder / str(snapshot_folder.Name(stamp, "k3x9bbb", f"failure-{index}")) for index, stamp in enumerate(stamps)
    ]
    others = [folder / str(snapshot_folder.Name(snapshot_folder.stamp(0), "k3x9bbc")), folder / "notes.txt"]
    for file in automatic + others:
        file.touch()
        os.truncate(file, size)
    world.job(FAILS, RAYDBG_SNAPSHOT_QUOTA="10M").finish(1)
    assert [file for file in automatic + others if not file.exists()] == automatic[:1]


def test_the_json_has_the_fields_of_ls(world, broker):
    world.job(FAILS, RAYDBG_POST_MORTEM="1")
    (pause,) = world.ls(wait=1)
    assert json.loads(world.cli("snapshots", "--json"))[0].keys() == {*pause, "path", "bytes", "saved_at", "cause"}


def test_why_says_that_an_earlier_run_had_the_same_id(world):
    script = world.write("import sys\nraise ValueError(sys.argv[1])")
    world.run("sh", "-c", f"exec 2>&1; python {script} first; python {script} second", env=HOOK, status=1)
    job = json.loads(world.cli("jobs", "--ended", "--json"))[0]["id"]
    said = world.cli("why", f"job={job}")
    assert "ValueError: second" in said and "For 1 earlier one, see: raydbg snapshots" in said
