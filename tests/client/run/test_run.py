"""`raydbg run`, in a real terminal."""

import json
import re
import signal
import sys

import psutil

from tests.support.world import eventually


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
    eventually(lambda: not any(each.is_running() and each.status() != "zombie" for each in family))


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
