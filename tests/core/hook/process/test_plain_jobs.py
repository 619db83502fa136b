"""Jobs with no Ray: pausing, listing, attaching and leaving, through the installed command."""

import datetime
import re
import signal
import sys

import psutil
import pytest

from tests.support.world import HOOK, eventually, line_of, spoil

SIMPLE = """
    def main_task(factor):
        total = 10
        breakpoint()
        return total * factor
    print("result", main_task(2))
"""


def test_a_variable_changed_at_the_prompt_changes_the_result(world, broker):
    job = world.job(SIMPLE, RANK="3", WORLD_SIZE="4", SLURM_JOB_ID="7")
    (entry,) = world.ls(wait=1)
    wanted = {"name": "main_task", "state": "paused", "reason": "breakpoint", "pid": job.pid, "rank": 3}
    wanted |= {
        "thread": "MainThread",
        "file": str(world.folder / "job.py"),
        "line": 3,
        "function": "main_task",
    }
    assert {key: entry[key] for key in wanted} == wanted
    assert entry["labels"]["slurm.job_id"] == "7"
    paused, resumes = (
        datetime.datetime.strptime(entry[key], "%Y-%m-%dT%H:%M:%SZ") for key in ("paused_at", "resumes_at")
    )
    assert abs((resumes - paused).total_seconds() - 3600) <= 1
    line = f"raydbg: main_task paused at job.py:3 on {entry['host']} (resumes by itself in 1h). "
    line += f"Attach with: raydbg attach {entry['id']}\n"
    assert job.says("Attach with") == line
    assert "\n10\nhello\n" in world.attach(entry["id"][:4], "p total", "print('hello')", "total = 21", "c")
    assert job.finish() == f"{line}result 42\n"
    assert "raydbg doctor" in world.cli("ls")


def test_piped_input_runs_blocks_and_leaves_the_task_paused(world, broker):
    job = world.job(SIMPLE)
    assert world.script("attach", input="for i in range(2):\n    total += 1\n\np total\n").endswith("\n12\n")
    (entry,) = world.ls()
    assert entry["state"] == "paused"
    assert entry["id"] in world.cli("continue", "job.py:3")
    assert "result 24" in job.finish()


@pytest.mark.parametrize(
    "call",
    [
        "import pdb; pdb.set_trace()",
        "import ipdb; ipdb.set_trace()",
        "import raydbg; raydbg.set_trace(header='look')",
    ],
)
def test_other_ways_to_pause(world, broker, call):
    job, session = world.session(SIMPLE.replace("breakpoint()", call))
    assert (session.entry.line, "look\n" in session.banner) == (3, "header" in call)
    session.run("total = 1;; c")
    assert "result 2" in job.finish()


def test_the_hook_costs_nothing_before_a_pause_and_one_link_and_thread_after(world, broker):
    job = world.job("""
        import os, sys
        heavy = {"ssl", "socket", "threading", "json", "typing", "pdb", "websockets"}
        print("loaded", sorted(heavy & set(sys.modules)))
        while not os.path.exists("go"):
            __import__("time").sleep(0.01)
        import threading
        for thread in [threading.Thread(target=lambda: breakpoint()) for _ in range(3)]:
            thread.start()
    """)
    bare = world.run(sys.executable, "-c", (world.folder / "job.py").read_text().split("while")[0]).stdout
    assert job.says("]\n") == bare
    process = psutil.Process(job.pid)
    assert (process.num_threads(), process.net_connections("all")) == (1, [])
    (world.folder / "go").touch()
    assert len({entry["thread"] for entry in world.ls(wait=3)}) == 3
    assert process.num_threads() == 1 + 3 + 1
    assert [connection.status for connection in process.net_connections()] == ["ESTABLISHED"]
    world.cli("continue", "all")
    job.finish()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_children_pause_on_links_of_their_own(world, broker, method):
    job = world.job(f"""
        import multiprocessing
        def child(value):
            breakpoint()
            print("child", value)
        if __name__ == "__main__":
            breakpoint()
            process = multiprocessing.get_context({method!r}).Process(target=child, args=(1,))
            process.start()
            breakpoint()  # again
            process.join()
    """)
    world.cli("attach", "-c", "c")
    entries = {entry["function"]: entry for entry in world.ls(wait=2)}
    assert entries["child"]["pid"] != entries["<module>"]["pid"] == job.pid
    assert entries["<module>"]["line"] == line_of(world.folder / "job.py", "again")
    world.attach("child", "value = 7", "c")
    world.cli("continue", "all")
    assert "child 7" in job.finish()


def test_an_ambiguous_selector_lists_the_candidates(world, broker):
    for rank in "01":
        world.job(SIMPLE, name=f"job{rank}.py", RANK=rank)
    entries = world.ls(wait=2)
    said = world.error("attach", "main_task", "-c", "c")
    assert all(entry["id"] in said for entry in entries)
    assert "no pause matches 'other'" in world.error("attach", "other", "-c", "c")
    assert "no pause matches" in world.error("continue", "rank=5")
    assert "job1.py(3)" in world.attach("rank=1", "w")


def test_the_table_fits_80_columns_and_shows_names_as_text(world, broker):
    world.job(
        f"def {'very_long_name_' * 8}(): breakpoint()\n{'very_long_name_' * 8}()",
        name="\x1b[31m[b]" + "é" * 70 + ".py",
    )
    table = world.cli("ls", "--wait", "1")
    assert max(map(len, table.splitlines())) <= 80
    assert "\x1b" not in table
    assert "éé.py:1" in table


def test_the_time_out_lets_the_job_go_and_mutes_that_breakpoint(world, broker):
    job = world.job("for i in range(3):\n    breakpoint()\nprint('done')", RAYDBG_TIMEOUT="0.5s")
    said = job.finish()
    assert said.count("it runs on, and this process skips that breakpoint") == 1
    assert "passed the breakpoint at job.py:2 2 times" in said
    assert "done" in said


def test_the_time_out_waits_while_attached_and_starts_again_on_leaving(world, broker):
    job, session = world.session(SIMPLE, RAYDBG_TIMEOUT="5")
    (entry,) = world.ls()
    assert (entry["state"], entry["resumes_at"]) == ("attached", None)
    assert session.run("__import__('time').sleep(5.5) or total") == "10\n"
    session.run("q")
    assert "result 20" in job.finish()
    assert "nobody attached" in job.output


def test_abort_raises_in_the_task(world, broker):
    job, session = world.session(SIMPLE)
    session.run("abort")
    assert "bdb.BdbQuit" in job.finish(1)


def test_c_follows_to_the_next_stop_with_the_same_id_then_says_that_it_ended(world, broker):
    job = world.job("for i in range(2):\n    breakpoint()")
    (entry,) = world.ls(wait=1)
    assert world.attach("all", "c", "p i").endswith("\n1\n")
    assert world.ls()[0]["id"] == entry["id"]
    session = world.client().attach(entry["id"])
    session.run("c")
    assert (session.ended.reason, session.ended.text) == ("finished", "its process has ended")
    job.finish()


def test_a_dead_worker_leaves_the_list_and_its_client_is_told(world, broker):
    job = world.job(SIMPLE)
    terminal = world.terminal("raydbg", "attach")
    terminal.prompts()
    job.send_signal(signal.SIGKILL)
    job.wait()
    assert world.ls() == []
    assert "its process has ended" in terminal.finish(1)


def test_attach_offers_a_choice_and_ctrl_d_leaves_the_task_paused(world, broker):
    for rank in "01":
        world.job(SIMPLE, name=f"job{rank}.py", RANK=rank)
        world.ls(wait=int(rank) + 1)
    terminal = world.terminal("raydbg", "attach")
    terminal.enter("2", prompt="[1]:")
    terminal.shows("job1.py(3)")
    terminal.prompts()
    terminal.type("\x04")
    assert "stays paused" in terminal.finish()
    assert [entry["state"] for entry in world.ls()] == ["paused", "paused"]


def test_a_job_that_pauses_first_finds_a_broker_that_starts_later(world):
    job = world.job(SIMPLE)
    job.says("keeps looking for a broker")
    world.broker()
    job.says("Attach with")
    world.cli("continue", "all")
    job.finish()


def test_a_single_script_with_no_broker_gets_local_pdb(world):
    terminal = world.terminal(sys.executable, world.write(SIMPLE), env=HOOK)
    for line in ("total = 4", "n"):
        terminal.enter(line)
    terminal.shows("job.py(4)main_task()")
    terminal.enter("c")
    assert "result 8" in terminal.finish()


def test_a_script_offers_its_terminal_but_its_child_does_not(world, broker):
    source = "import subprocess, sys\nsubprocess.run([sys.executable, '-c', 'breakpoint()'])\n"
    world.write(SIMPLE, "simple.py")
    terminal = world.terminal(sys.executable, world.write(f"{source}import simple"), env=HOOK)
    terminal.shows("Attach with")
    world.cli("continue", "all")
    terminal.shows("Attach with", 2)
    eventually(lambda: "debug here" in terminal.text.replace("\n", ""))
    assert terminal.text.replace("\n", "").count("press Enter") == 1
    terminal.type("\r")
    terminal.enter("total = 5")
    assert world.ls() == []
    terminal.enter("c")
    assert "result 10" in terminal.finish()


@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [
        ("no broker", 3, "connection refused"),
        ("token", 3, "refused the token"),
        ("pin", 3, "does not match the pin"),
        ("malformed", 2, "join string"),
    ],
)
def test_a_bad_address_gets_one_line_and_the_job_continues(world, broker, fault, status, cause):
    address = world.address()
    if fault == "no broker":
        world.cli("broker", "stop")
        assert re.fullmatch(r"error: no broker is running.*\n", world.error("ls", status=3))
    else:
        address = address[:40] if fault == "malformed" else spoil(address, fault)
    said = world.error("ls", "--address", address, status=status)
    assert (said.count("\n"), cause in said, address[16:40] in said) == (1, True, False)
    output = world.job(SIMPLE, RAYDBG_ADDRESS=address, RAYDBG_TIMEOUT="3").finish()
    assert (cause in output, "result 20" in output, address[16:40] in output) == (True, True, False)


def test_a_bad_setting_warns_and_the_default_applies(world, broker):
    job = world.job(SIMPLE, RAYDBG_TIMEOUT="soon", RAYDBG_RANKS="x", RAYDBG_WATCH="maybe")
    said = job.says("resumes by itself in 1h")
    assert all(said.count(f"RAYDBG_{name} is ignored") == 1 for name in ("TIMEOUT", "RANKS", "WATCH"))


def test_the_client_needs_no_ray(world, broker):
    code = (
        "import sys; sys.modules['ray'] = None; import raydbg.cli; sys.argv[1:] = ['ls', '--json']; raydbg.cli.main()"
    )
    assert world.run(sys.executable, "-c", code).stdout == "[]\n"
