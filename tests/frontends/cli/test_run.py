"""`raydbg run`, in a real terminal."""

import json
import re
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.world import eventually, has_ended


def run(world, source):
    return world.terminal("raydbg", "run", sys.executable, world.write(source))


def test_two_workers_queue_up_and_no_output_is_lost(world):
    terminal = run(
        world,
        """
        import multiprocessing, os, time
        def work(number):
            breakpoint()
            os.write(1, b"worker gives %d\\n" % number)
        if __name__ == "__main__":
            workers = [multiprocessing.Process(target=work, args=(n,)) for n in (1, 2)]
            for worker in workers:
                worker.start()
            ticks = 0
            while any(worker.is_alive() for worker in workers):
                os.write(1, f"tick {ticks}. {os.isatty(1)}\\n".encode())  # One write, which no other line can split.
                ticks += 1
                time.sleep(0.05)
            print("ticks", ticks)
            raise SystemExit(5)
    """,
    )
    for turn in (1, 2):
        assert terminal.shows("Attached to work", turn).count("Attached to work") == turn
        terminal.prompts()
        terminal.type("number *")
        terminal.shows("tick", terminal.text.count("tick") + 3)
        terminal.prompts("(Pdb) number *")
        terminal.type("= 100\r")
        terminal.enter("c")
    screen = terminal.finish(5)
    assert sorted(re.findall(r"worker gives (\d+)", screen)) == ["100", "200"]
    ticks = int(re.search(r"ticks (\d+)", screen)[1])
    assert re.findall(r"^tick (\d+)\. True$", screen, re.MULTILINE) == [str(n) for n in range(ticks)]
    assert list(world.home.glob("brokers/*")) == []


def test_the_job_has_the_keyboard_and_ctrl_c_between_prompts(world):
    terminal = run(
        world,
        """
        import time
        breakpoint()
        print("hello", input("name? "))
        time.sleep(600)
    """,
    )
    terminal.enter("c")
    terminal.enter("Ada", prompt="name?")
    terminal.shows("hello Ada")
    terminal.type("\x03")
    assert "KeyboardInterrupt" in terminal.finish(-signal.SIGINT)


def test_q_ends_the_job_and_leaves_nothing_running(world):
    terminal = run(
        world,
        """
        import multiprocessing, time
        def work():
            breakpoint()
        if __name__ == "__main__":
            for _ in range(2):
                multiprocessing.Process(target=work).start()
            time.sleep(600)
    """,
    )
    world.ls(wait=2)
    family = psutil.Process(terminal.child.pid).children(recursive=True)
    terminal.enter("q")
    terminal.finish(1)
    eventually(lambda: all(map(has_ended, family)))


def test_q_runs_the_jobs_clean_up_and_shows_no_traceback(world):
    terminal = run(
        world,
        """
        import atexit, signal
        @atexit.register
        def slow_exit():
            signal.pause()
            print("exited whole")
        try:
            breakpoint()
        finally:
            print("cleaned", "up")
    """,
    )
    terminal.enter("q")
    terminal.finish(1)
    assert terminal.text.endswith("cleaned up\nraydbg: the job was ended from the prompt\nexited whole\n")


def test_piped_commands_and_redirected_streams(world):
    file = world.write("import sys\nx = 1\nbreakpoint()\nprint('x', x)\nprint('oops', file=sys.stderr)")
    done = world.run("raydbg", "run", "--", sys.executable, file, input="x = 9\nc\n")
    assert (done.stdout.endswith("x 9\n"), done.stderr.endswith("oops\n")) == (True, True)


def test_with_no_input_the_pause_waits_for_another_terminal(world):
    job = world.start("raydbg", "run", sys.executable, world.write("breakpoint()\nprint('done')"))
    job.says("come back with: raydbg attach")
    assert json.loads(world.cli("broker", "list", "--json"))[0]["kind"] == "run"
    world.cli("continue", "all")
    assert "done" in job.finish()


def test_sigterm_reaches_the_job(world):
    source = "import signal, sys, time\nsignal.signal(15, lambda *_: sys.exit(7))\nprint('up')\ntime.sleep(600)"
    job = world.start("raydbg", "run", sys.executable, world.write(source))
    job.says("up")
    job.terminate()
    job.finish(7)


def test_a_missing_command_is_named(world):
    assert "cannot run no-such-program" in world.error("run", "no-such-program", status=127)


def shell(world):
    terminal = world.terminal("bash", "--norc", "--noprofile", env={"PS1": "$ "})
    terminal.prompts("$")
    return terminal


@pytest.mark.parametrize("redirect", ["", "| cat"], ids=["on a terminal", "into a pipe"])
def test_inherited_descriptors_reach_the_job(world, redirect):
    world.write("import os, sys\nprint('got', open(sys.argv[1]).read().strip(), sorted(os.listdir('/dev/fd')))")
    terminal = shell(world)
    for command in ("python", "raydbg run python"):
        terminal.enter(f"{command} job.py <(echo 42) 7</dev/null {redirect}", prompt="$")
    bare, ours = re.findall(r"^got 42 .*", terminal.shows("got 42", 2), re.MULTILINE)
    assert ours == bare


def test_background_children_outlive_the_job_and_can_still_print(world):
    world.write(
        """
        import os, time
        if os.fork() == 0:
            while not os.path.exists("go"):
                print(end=".", flush=True)
                time.sleep(0.05)
            print("child", "lives")
        """
    )
    terminal = shell(world)
    terminal.enter("raydbg run python job.py; echo status $?", prompt="$")
    terminal.shows("status 0")
    (world.folder / "go").touch()
    terminal.shows("child lives")


def test_ctrl_z_bg_and_fg(world):
    world.write(
        """
        import os, signal, time
        signal.signal(signal.SIGCONT, lambda *_: print("woken"))
        print("pid", os.getpid())
        while not os.path.exists("go"):
            time.sleep(0.01)
        value = 1
        breakpoint()
        print("hello", input("name? "), value)
        """
    )
    terminal = shell(world)
    terminal.enter("raydbg run python job.py", prompt="$")
    job = psutil.Process(int(eventually(lambda: re.search(r"pid (\d+)\n", terminal.text))[1]))
    terminal.type("\x1a")
    terminal.shows("Stopped")
    assert job.status() == "stopped"
    terminal.enter("bg", prompt="$")
    terminal.shows("woken")
    (world.folder / "go").touch()
    terminal.shows("`fg` opens the prompt")
    terminal.type("jobs\r")
    terminal.shows("Running")
    terminal.type("fg\r")
    for line in ("value = 2", "c"):
        terminal.enter(line)
    terminal.enter("Ada", prompt="name?")
    terminal.shows("hello Ada 2")


@pytest.mark.parametrize("redirect", ["", "> log"], ids=["on a terminal", "into a file"])
def test_started_in_the_background_run_is_not_stopped_by_a_pause(world, redirect):
    world.write("breakpoint()\nopen('done', 'w')")
    terminal = shell(world)
    terminal.enter(f"RAYDBG_TIMEOUT=2 raydbg run python job.py {redirect} &", prompt="$")
    eventually((world.folder / "done").exists, lambda: terminal.text)


def test_the_prompt_starts_on_a_line_of_its_own(world):
    terminal = run(world, "print(end='half a line', flush=True)\nbreakpoint()")
    assert re.search(r"^Attached to", terminal.shows("Attached to"), re.MULTILINE)


SILENT_STDIN = {"closed": "exec raydbg run python job.py <&-", "silent": "exec raydbg run python job.py"}


@pytest.mark.parametrize("stdin", SILENT_STDIN)
def test_with_no_commands_coming_the_pause_times_out(world, stdin):
    world.write("import sys\nbreakpoint()\nprint('stdin', sys.stdin is not None)")
    job = world.start("sh", "-c", SILENT_STDIN[stdin], env={"RAYDBG_TIMEOUT": "1"}, stdin=subprocess.PIPE)
    assert job.finish().endswith(f"the job's later ones\nstdin {stdin == 'silent'}\n")


@pytest.mark.parametrize("stdin", SILENT_STDIN)
def test_with_no_commands_coming_sigterm_ends_the_job(world, stdin):
    world.write("breakpoint()")
    job = world.start("sh", "-c", SILENT_STDIN[stdin], stdin=subprocess.PIPE)
    job.says("-> breakpoint()")
    job.terminate()
    job.finish(-signal.SIGTERM)


def test_piped_input_is_commands_and_it_says_so_or_is_the_jobs(world):
    file = world.write("import sys\nbreakpoint()\nprint('read', repr(sys.stdin.read()))")
    done = world.run("raydbg", "run", sys.executable, file, input="c\n")
    assert ("--job-stdin" in done.stderr, done.stdout.endswith("read ''\n")) == (True, True)
    done = world.run("raydbg", "run", "--job-stdin", sys.executable, file, input="c\n", env={"RAYDBG_TIMEOUT": "1"})
    assert done.stdout.endswith("read 'c\\n'\n")


def test_with_job_stdin_the_prompt_is_at_the_terminal(world):
    world.write("import sys\ntimes = 1\nbreakpoint()\nprint('read', sys.stdin.read().strip() * times)")
    terminal = shell(world)
    terminal.enter("echo data | raydbg run --job-stdin python job.py", prompt="$")
    for line in ("times = 2", "c"):
        terminal.enter(line)
    terminal.shows("read datadata")
