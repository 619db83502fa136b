"""RAYDBG_NOTIFY, on jobs with no cluster. Those that need no torch run on each Python."""

import http.server
import json
import re
import shutil
import sys
import threading

import pytest

from tests.support.world import HOOK, ROOT, eventually, free_port, need

TO_A_FILE = {"RAYDBG_NOTIFY": "cat >> alerts"}
CRASH = "step = 3\nraise ValueError('no data')"


def alerts(world):
    file = world.folder / "alerts"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def test_a_crash_is_told_on_standard_input_without_its_secrets_and_so_is_the_next_runs(world):
    source = """
        config = {"hub": {"api_key": "sesame-1234-open"}}
        raise ValueError("$(touch run) `touch run` \\x1b[2J was refused: " + config["hub"]["api_key"])
    """
    for _ in range(2):
        world.run(sys.executable, "-c", "pass")
        world.start("sh", "-c", f"{sys.executable} {world.write(source)}", env=HOOK | TO_A_FILE).finish(1)
    first, second = alerts(world)
    assert (list(first), first["event"], second["event"]) == (["event", "job", "text", "next"], "crash", "crash")
    assert re.search(r"crash: job.py, on \S+ failed in <module> \(job.py:2\) with ValueError: \$\(touch", first["text"])
    assert first["text"].endswith(f" was refused: <credential>\nNext: {first['next']}")
    assert ("\x1b" in first["text"], (world.folder / "run").exists()) == (False, False)
    assert "ValueError" in world.cli(*first["next"].split()[1:])


def test_with_no_snapshots_an_error_is_told_without_its_message(world):
    world.job(CRASH, RAYDBG_SNAPSHOTS="0", **TO_A_FILE).finish(1)
    assert "failed at job.py:2 with ValueError.\n" in alerts(world)[0]["text"]


@pytest.mark.parametrize(
    ("source", "told"),
    [("x = = 1", "failed at job.py:1 with SyntaxError."), ("import json; json.loads('')", "in <module> (job.py:1)")],
)
def test_a_crash_is_told_with_the_users_own_line(world, source, told):
    world.job(source, **TO_A_FILE).finish(1)
    assert [told in alert["text"] for alert in alerts(world)] == [True]


def test_runs_in_a_loop_are_told_at_a_bounded_rate(world):
    loop = f"for run in $(seq 14); do {sys.executable} {world.write(CRASH)}; sleep 0.6; done"
    world.start("sh", "-c", loop, env=HOOK | TO_A_FILE).finish()
    assert len(alerts(world)) == 6


def test_what_the_job_handles_or_ends_well_is_not_told(world):
    source = """
        import multiprocessing, sys
        child = multiprocessing.get_context("fork").Process(target=lambda: 1 / 0)
        child.start()
        child.join()
        sys.exit(0)
    """
    world.job(source, **TO_A_FILE).finish()
    assert alerts(world) == []


PAUSES = """
    import os
    for rank in range(6):
        if os.fork() == 0:
            os.environ["RANK"] = str(rank)
            breakpoint()
            raise SystemExit
    assert [os.wait()[1] for _ in range(6)] == [0] * 6
"""


def test_a_pause_of_many_ranks_that_nobody_attends_is_told_once(world, broker):
    job = world.job(PAUSES, RAYDBG_TIMEOUT="8", **TO_A_FILE)
    job.finish()
    (alert,) = alerts(world)
    assert (alert["event"], "is paused, and nobody has attached: rank" in alert["text"]) == ("pause", True)
    assert f"Attach with: {alert['next']}\n" in job.output


def test_a_job_that_never_waits_still_tells_of_its_pause(world):
    world.job("breakpoint()", RAYDBG_TIMEOUT="0", **TO_A_FILE).finish()
    (alert,) = alerts(world)
    assert "job.py:1" in world.cli(*alert["next"].split()[1:])


@pytest.mark.parametrize(
    ("command", "warning"),
    [
        ("no-such-program", "status 127: .*no-such-program.*not found"),
        ("echo 'refused: token=sesame-1234-open' >&2; exit 3", "status 3: refused: token=<credential>"),
        ("sleep 600; true", "did not end in 10s"),
        (f"{sys.executable} -c 'print(1); 1 / 0'", "status 1: ZeroDivisionError"),
    ],
    ids=["missing", "failing", "hanging", "python"],
)
def test_a_bad_command_costs_one_warning(world, command, warning):
    lines = world.job(CRASH, RAYDBG_NOTIFY=command).finish(1).splitlines()
    assert lines[-3] == "ValueError: no data"
    assert re.fullmatch(rf"raydbg: the command in RAYDBG_NOTIFY has failed .*{warning}.*", lines[-1])
    assert len(json.loads(world.cli("snapshots", "--json"))) == 1


@pytest.mark.parametrize("role", ["plain", "subreaper", "ignoring"])
def test_the_job_meets_no_child_and_no_signal_of_ours(world, role):
    source = f"""
        import ctypes, os, signal, threading, time
        role, signals, waited = {role!r}, [], []
        ctypes.CDLL(None).prctl(36, int(role == "subreaper"), 0, 0, 0)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN if role == "ignoring" else lambda *_: signals.append(1))
        def reap():
            while not os.path.exists("over"):
                try:
                    waited.append(os.wait())
                except ChildProcessError:
                    time.sleep(0.001)
        reaper = threading.Thread(target=reap)
        reaper.start()
        breakpoint()
        reaper.join()
        print("met", signals, waited)
    """
    job = world.job(source, RAYDBG_TIMEOUT="0", RAYDBG_NOTIFY="cat >> alerts; sleep 0.2; touch told")
    eventually((world.folder / "told").exists, lambda: job.output)
    eventually(lambda: any("sent" in str(claim.readlink()) for claim in (world.home / "claims").glob("*-pause-*[0-9]")))
    world.write("", "over")
    assert job.finish().endswith("met [] []\n")


@pytest.mark.parametrize("is_subreaper", [0, 1])
def test_the_jobs_own_system_and_its_locks_work_while_the_command_runs(world, is_subreaper):
    """The job's `system` starts first and ends first. With glibc's, only the last to end restores SIGINT."""
    source = f"""
        import ctypes, fcntl, os, signal, threading, time
        ctypes.CDLL(None).prctl(36, {is_subreaper}, 0, 0, 0)
        signal.signal(signal.SIGINT, lambda *_: print("interrupted"))
        lock = open("lock", "w")
        fcntl.flock(lock, fcntl.LOCK_EX)
        def pause():
            while not os.path.exists("began"):
                time.sleep(0.01)
            breakpoint()
        threading.Thread(target=pause).start()
        os.system("touch began; until [ -e alerts ]; do sleep 0.02; done")
        lock.close()
        fcntl.flock(open("lock", "w"), fcntl.LOCK_EX | fcntl.LOCK_NB)
        signal.raise_signal(signal.SIGINT)
        open("over", "w")
    """
    job = world.job(source, RAYDBG_TIMEOUT="0", RAYDBG_NOTIFY="cat > alerts; until [ -e over ]; do sleep 0.02; done")
    assert "interrupted\n" in job.finish()
    assert "RAYDBG_NOTIFY" not in job.output


@pytest.mark.torch
def test_an_attempt_that_torchrun_starts_again_is_no_crash(world):
    file = world.write("import os; assert os.environ['TORCHELASTIC_RESTART_COUNT'] == '1'")
    world.start("torchrun", "--max-restarts=1", file, env=HOOK | TO_A_FILE).finish()
    assert alerts(world) == []
    assert re.search("nothing says how it ended.*torchrun still had restarts left", world.cli("why"), re.DOTALL)


def recipe(word):
    (command,) = re.findall(rf"export RAYDBG_NOTIFY='({word} .*)'", (ROOT / "docs/team.md").read_text())
    return command


def test_the_recipe_for_mail(world):
    need(shutil.which("mail"), "mail: apt-get install bsd-mailx")
    sendmail = world.write("#!/bin/sh\ncat > letter.part && mv letter.part letter", "sendmail")
    sendmail.chmod(0o755)
    world.write(f"set sendmail={sendmail}\n", ".mailrc")
    assert "RAYDBG_NOTIFY" not in world.job(CRASH, RAYDBG_NOTIFY=recipe("mail")).finish(1)
    eventually((world.folder / "letter").exists)
    assert re.search(r"To: me@example.org.*ValueError: no data", (world.folder / "letter").read_text(), re.DOTALL)


def test_the_recipe_for_a_webhook(world):
    need(shutil.which("curl"), "curl")
    posts = []

    class Chat(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            posts.append((self.path, self.headers["Content-Type"], json.loads(body)["text"]))
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Chat) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        world.write(f'url = "http://127.0.0.1:{server.server_port}/hook"', ".chat-webhook")
        assert "RAYDBG_NOTIFY" not in world.job(CRASH, RAYDBG_NOTIFY=recipe("curl"), no_proxy="*").finish(1)
    ((path, kind, text),) = posts
    assert (path, kind, "ValueError: no data\nNext: raydbg why" in text) == ("/hook", "application/json", True)


@pytest.mark.torch
def test_a_hang_is_told_once(world):
    source = f"""
        import os, time, torch, torch.distributed as dist
        for rank in range(3):
            if os.fork() == 0:
                os.environ.update(RANK=str(rank), WORLD_SIZE="3", MASTER_ADDR="127.0.0.1", MASTER_PORT="{free_port()}")
                dist.init_process_group("gloo")
                while rank == 2 and not os.path.exists("go"):
                    time.sleep(0.1)
                dist.all_reduce(torch.ones(1))
                os._exit(0)
        assert [os.wait()[1] for _ in range(3)] == [0] * 3
    """
    job = world.job(source, RAYDBG_HANG="3s", GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1", **TO_A_FILE)
    eventually(lambda: any("has not arrived" in alert["text"] for alert in alerts(world)), lambda: job.output)
    world.write("", "go")
    job.finish()
    assert [alert["event"] for alert in alerts(world)] == ["hang"]
