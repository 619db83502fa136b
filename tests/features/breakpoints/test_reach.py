"""A breakpoint or logpoint reaches all of a job that has only the hook on, and does not change the job's result."""

import json
import re
import sys

import pytest

from tests.support import hangs, inside, loops
from tests.support.loops import COUNTING, ONE_LOOP, at
from tests.support.world import HOOK, eventually

JOB_BREAKPOINTS = inside.module("raydbg.worker_hook.features.breakpoints.armed_breakpoints") + ".ArmedBreakpoints"


def test_running_loops_of_the_main_and_a_background_thread_log_and_then_stop(world):
    source = """
        def count_and_look(name):
            count(name)
            say(f"{name} has the tracer {sys.gettrace()}")
        threading.Thread(target=count_and_look, args=["side"]).start()
        say("up")
        count_and_look("main")
    """
    job, line = loops.start(world, COUNTING, source), at(world, "total += step")
    said = world.cli("log", line, "{name} {step} {total:_}", "--if", "step % 5 == 0", "--hits", "8", "--json")
    logged = [json.loads(record)["text"].split() for record in said.splitlines()]
    assert (len(logged), {name for name, _, _ in logged}) == (8, {"main", "side"})
    assert all(int(step) % 5 == 0 and int(total) == sum(range(int(step))) for _, step, total in logged)

    client = world.client()
    for name in ("main", "side"):
        armed = client.set_breakpoint(line, condition=f"name == {name!r}")
        (pause,) = loops.pauses(client)
        assert (pause.where, pause.reason, pause.labels["raydbg.breakpoint"]) == (line, "breakpoint", armed.id)
        said = world.attach(pause.id, "p name, total == sum(range(step))", "n", "c")
        assert (f"({name!r}, True)\n" in said, said.endswith("-> step += 1\n")) == (True, True)
    assert [item.state for item in client.breakpoints()] == ["done", "done"]
    assert world.cli("clear", "all").count(" is cleared.") == 2
    eventually(lambda: loops.is_at_rest(job, threads=2))
    output = loops.finish(world, job)
    assert (output.count("is right"), output.count("has the tracer None")) == (2, 2)
    assert not list(world.home.glob("armed/*/*"))


def test_the_children_of_a_fork_server_that_was_running_already(world):
    source = """
        def work(who):
            return who  # The line.
        if __name__ == "__main__":
            import multiprocessing
            for who in ("early", "first", "second"):
                worker = multiprocessing.get_context("forkserver").Process(target=work, args=[who])
                worker.start()
                worker.join()
                if who == "early":
                    say("up")
                    read_the_gate()
    """
    job, client = loops.start(world, source), world.client()
    with client.log(at(world, "# The line."), "{who}") as lines:
        hangs.open_gate(world)
        assert [line.text for line in lines] == ["first", "second", "the job has ended"]
    assert loops.finish(world, job) == "up\n"


def test_threads_modules_and_children_that_come_later(world):
    world.write("def work(who):\n    return who\n", "late.py")
    source = """
        def use(who):
            import late
            late.work(who)
        if __name__ == "__main__":
            import multiprocessing, subprocess
            say("up")
            read_the_gate()
            workers = [threading.Thread(target=use, args=["thread"])]
            for way in ("fork", "spawn", "forkserver"):
                workers.append(multiprocessing.get_context(way).Process(target=use, args=[way]))
            for worker in workers[::-1]:
                worker.start()
                worker.join()
            subprocess.run([sys.executable, "-c", "import late; late.work('program')"], check=True)
    """
    job, client = loops.start(world, source), world.client()

    def values_of_who():
        return [group.value for group in client.eval("all", "who")]

    with client.log("late.work", "{who}") as lines:
        assert lines.armed.state == "waiting"
        client.set_breakpoint("late.py:2", condition="who in ('fork', 'spawn')")
        hangs.open_gate(world)
        for way in ("spawn", "fork"):
            eventually(lambda way=way: client.ls() and values_of_who() == [repr(way)])
            client.resume("all")
        said = [line.text for line in lines]
    assert said == ["forkserver", "spawn", "fork", "thread", "program", "the job has ended"]
    loops.finish(world, job)


def test_a_coroutine_and_a_generator_that_were_suspended(world):
    source = """
        import asyncio
        def numbers():
            while True:
                yield "generator"
        async def serve(source):
            say("up")
            while not is_free():
                await asyncio.sleep(0.01)
                got = next(source)
        asyncio.run(serve(numbers()))
    """
    job, client = loops.start(world, source), world.client()
    assert loops.first(client.log(at(world, "yield"), "yields", hits=2), 5) == ["yields"] * 2
    assert loops.first(client.log(at(world, "got = "), "{got}", hits=2), 5) == ["generator"] * 2
    loops.finish(world, job)


def test_a_tracer_of_the_jobs_own_misses_no_line(world):
    source = """
        seen = []
        def trace(frame, event, argument):
            if event == "line" and frame.f_code.co_name == "work":
                seen.append(frame.f_lineno)
            return trace
        def work(step):
            double = 2 * step
            return double
        sys.settrace(trace)
        say("up")
        steps = 0
        while not is_free():
            work(steps)
            steps += 1
            time.sleep(0.01)
        print(len(seen) == 2 * steps, sys.gettrace() is trace)
    """
    job = loops.start(world, source)
    lines = world.client().log(at(world, "return double"), "{double}", hits=3)
    doubles = [int(text) for text in loops.first(lines, 5)]
    assert doubles == [doubles[0] + offset for offset in (0, 2, 4)]
    eventually(lambda: loops.is_at_rest(job))
    assert loops.finish(world, job) == "up\nTrue True\n"


# Each line that ends in a number runs that many times.
STATEMENTS = """
import contextlib, functools
def plain(*values):
    "A docstring."
    return values  # 9
@functools.lru_cache(0)
def decorated(  # 2
    value,
):
    for _ in range(value):  # 5
        spin(1)  # 3
def spin(value):  # 6
    while value:  # 6
        value -= 1  # 3
def numbers():  # 1
    yield 1  # 1
    yield 2  # 1
class Thing:
    size = 3  # 1
def main():
    for turn in range(3):  # 4
        plain(  # 3
            turn,
            [letter for letter in "ab"],
        )
        squares = [number * number for number in range(5)]  # 3
        with contextlib.suppress(KeyError):  # 3
            {}[turn]  # 3
        try:
            plain(1 / turn)  # 3
        except ZeroDivisionError:  # 1
            plain()  # 1
        finally:
            turn = plain(turn)  # 3
        if (  # 3
            turn
            and squares
        ):
            continue  # 3
    total = sum(number for number in numbers()); total += 1  # 1
    decorated(1), decorated(2)  # 1
main()
"""


def test_a_hit_is_one_run_of_a_statement(world):
    world.write(STATEMENTS, "statements.py")
    found = {n: re.search(r"# (\d+)$", line) for n, line in enumerate(STATEMENTS.lstrip().splitlines(), 1)}
    wanted = {number: int(match[1]) for number, match in found.items() if match}
    source = f"""
        armed_items = {inside.module("raydbg.worker_hook.core.process.current")}.debugger().armed()
        for item in armed_items.kind({JOB_BREAKPOINTS}).from_setting:
            item.may_stop = lambda frame, line=item.resolved.location.line: print(line)
        import statements
    """
    job = world.job(source, RAYDBG_BREAK=",".join(f"statements.py:{number}" for number in wanted))
    hits = [int(word) for word in job.finish().split()]
    assert {number: hits.count(number) for number in wanted} == wanted


CHURN = f"""
import gc
from _thread import start_new_thread
class Litter:  # Collecting it lets other threads run.
    def __init__(self):
        self.cycle = self
    def __del__(self):
        time.sleep(0)
def shared_counter():
    total, lock = 0, threading.Lock()
    def add():
        nonlocal total
        with lock:
            total += 1
    def read():
        peek = total  # The breakpoint.
        return peek
    return add, read
add, read = shared_counter()
added, ended = [], []
def work():
    for _ in range(3):
        add(), read(), Litter()
    added.append(3)
def come_and_go():
    while not ended:
        threads = [threading.Thread(target=work) for _ in range(4)]
        for thread in threads:
            thread.start()
            start_new_thread(read, ())
        for thread in threads:
            thread.join()
        time.sleep(0.005)

armed_items = {inside.module("raydbg.worker_hook.core.process.current")}.debugger().armed()
from_setting = armed_items.kind({JOB_BREAKPOINTS}).from_setting
(item,), hits = from_setting, []
item.may_stop = lambda frame: hits.append(None)
read()
hits.clear()
starters = [threading.Thread(target=come_and_go) for _ in range(2)]
for thread in starters:
    thread.start()
sys.setswitchinterval(1e-4)
gc.set_threshold(5)
def rounds():
    for items in [[item], []] * int(sys.argv[1]):
        Litter()
        from_setting[:] = items
        armed_items.settle()
    ended.append(None)
{inside.module("raydbg.worker_hook.runtime.threads")}.start(rounds)  # Where a client's commands run.
for thread in starters:
    thread.join()
print(read() == sum(added) > 0, len(hits) > 0)
"""


@pytest.mark.slow
def test_thousands_of_rounds_of_setting_and_clearing_while_threads_come_and_go(world):
    """The rounds run inside the job, because a client would take an hour for them."""
    file = hangs.write(world, CHURN)
    job = world.start(sys.executable, file, 2000, env={"RAYDBG_BREAK": at(world, "# The breakpoint.")})
    assert job.finish() == "True True\n"


def test_ranks_that_their_launcher_restarts(world):
    launcher = """
        import os, subprocess, sys
        for attempt in "12":
            variables = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500", "ATTEMPT": attempt}
            ranks = [subprocess.Popen([sys.executable, "job.py"], env={**os.environ, **variables, "RANK": rank}) for rank in "01"]
            for process in ranks:
                process.wait()
    """  # noqa: E501
    hangs.write(world, "def is_free():\n    return os.path.exists(os.environ['ATTEMPT'])\n", ONE_LOOP)
    job = world.start(sys.executable, world.write(launcher, "launcher.py"), env=HOOK)
    hangs.is_up(job, times=2)
    client = world.client()
    client.set_breakpoint(at(world, "total += step"), on="rank=1", condition="os.environ['ATTEMPT'] == '2'")
    (world.folder / "1").touch()
    (pause,) = loops.pauses(client)
    assert (pause.rank, client.eval(pause.id, "step")[0].value) == (1, "0")
    (world.folder / "2").touch()
    client.resume("all")
    assert job.finish().count("main is right") == 4


def test_a_thread_that_replaces_our_tracer_runs_no_python_code_meanwhile(world, broker):
    """Python 3.11 refuses other threads' sys.settrace until this call returns, which kills a starting thread."""
    source = """
        import sys, threading
        def work():
            sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name))
            sys.settrace(None)
            sys.setprofile(None)
        def never():
            return 1
        called, thread = [], threading.Thread(target=work)
        thread.start()
        thread.join()
        print(called)
    """
    assert world.job(source, RAYDBG_BREAK="job.py:7").finish() == "[]\n"
