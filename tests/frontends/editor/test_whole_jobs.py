"""An editor's breakpoints with no `breakpoint()` in the code: whom they reach, whom they spare, and when they go."""

import json

import pytest

from tests.support.editor import Gateway
from tests.support.world import eventually, line_of

# This job runs until the file "end-NAME" appears, and counts its turns in the file "turns-NAME".
LOOP = """
    import os, sys, time
    def turn(number):
        doubled = number * 2
        return doubled
    name, number = os.environ.get("NAME", ""), 0
    print("running")
    while not os.path.exists("end-" + name):
        number += 1
        turn(number)
        with open("turns-" + name, "a") as turns: turns.write(".")
        time.sleep(0.01)
    print("ended")
"""
FAMILY = """
    import multiprocessing, subprocess, sys, threading
    def work(who):
        mark = who
        print("worked", mark)
    if __name__ == "__main__":
        if sys.argv[1:]:
            sys.exit(work("subprocess"))
        if GATE: breakpoint()
        for who in ("thread", "fork", "spawn"):
            kind = threading.Thread if who == "thread" else multiprocessing.get_context(who).Process
            child = kind(target=work, args=(who,))
            child.start()
            child.join()
        subprocess.run([sys.executable, __file__, "child"])
"""


@pytest.fixture
def gateway(world, broker):
    return Gateway(world)


def runs_on(world, name):
    turns = world.folder / f"turns-{name}"
    before = len(eventually(lambda: turns.exists() and turns.read_text()))
    eventually(lambda: len(turns.read_text()) > before + 20, "the loop to go on")


def start_loop(world, name):
    job = world.job(world.folder / "job.py", NAME=name)
    job.says("running")
    return job


@pytest.mark.parametrize("job_is", ["new", "open"])
def test_breakpoints_stop_every_thread_and_child(world, gateway, job_is):
    file = world.write(FAMILY.replace("GATE", str(job_is == "open")))
    if job_is == "open":
        job = world.job(file)
        world.ls(wait=1)
    breakpoints = {file: [{"line": 4}]}
    parent = gateway.editor().attach({"preLaunchTask": "submit"}, children=True, breakpoints=breakpoints)
    assert parent.verdicts == [[True]]
    if job_is == "new":
        job = world.job(file)
    first = gateway.child_of(parent, breakpoints=breakpoints)
    assert "preLaunchTask" not in first.configuration
    if job_is == "open":
        first.stop()
        first.go()
    for who in ("thread", "fork", "spawn", "subprocess"):
        editor = first if who == "thread" else gateway.child_of(parent, breakpoints=breakpoints)
        assert (editor.stop(), editor.value("mark")) == (("work", 4), repr(who))
        assert editor.stopped["hitBreakpointIds"] == [parent.breakpoints[0]["id"]]
        editor.go()
    assert job.finish().count("worked") == 4


def test_a_running_job_is_left_alone_until_it_is_named_and_breakpoints_go_with_the_editor(world, gateway):
    file = world.write(LOOP)
    named, other = start_loop(world, "named"), start_loop(world, "other")
    breakpoints = {file: [{"line": 4}]}
    bystander = gateway.editor().attach(children=True, breakpoints=breakpoints)
    several = gateway.editor().attach({"task": "job.py"}, breakpoints=breakpoints)
    several.says("2 jobs match")
    for name in ("named", "other"):
        runs_on(world, name)
    assert world.client().ls(running=True) == []
    for editor in (bystander, several):
        editor.ask("disconnect")
    for _ in range(2):  # An editor attaches again to a job that has run on.
        editor = gateway.editor().attach({"task": f"pid={named.pid}"}, breakpoints=breakpoints)
        assert (editor.stop(), editor.step("continue")) == (("turn", 4), ("turn", 4))
        assert [(item["kind"], item["location"]) for item in json.loads(world.cli("breakpoints", "--json"))] == [
            ("editor", "job.py:4")
        ]
        editor.ask("disconnect")
        runs_on(world, "named")
    runs_on(world, "other")
    eventually(lambda: not (world.client().ls(running=True) or (world.home / "armed/editors").exists()))
    for name, job in (("named", named), ("other", other)):
        (world.folder / f"end-{name}").touch()
        job.finish()
    assert other.output == "running\nended\n"


def test_with_no_broker_one_is_started_and_a_stop_that_was_never_opened_ends_with_the_editor(world):
    file, gateway = world.write(LOOP), Gateway(world)
    breakpoints = {
        file: [{"line": 3, "logMessage": "turn {number}", "condition": "number < 3"}, {"line": 4, "hitCondition": "3"}]
    }
    parent = gateway.editor().attach(children=True, breakpoints=breakpoints)
    assert parent.verdicts == [[True, True]]
    start_loop(world, "new")
    parent.says("turn 1\nturn 2\n")
    assert world.ls(wait=1)[0]["line"] == 4
    parent.close()
    runs_on(world, "new")


def test_breakpoints_outlive_a_broker_and_raydbg_clear_removes_them(world, broker, gateway):
    file = world.write(LOOP)
    parent = gateway.editor().attach(children=True, breakpoints={file: [{"line": 3, "logMessage": "turn {number}"}]})
    start_loop(world, "new")
    parent.says("turn 1\n")
    broker.kill()
    world.broker()
    parent.set_breakpoints(file, [{"line": 3, "logMessage": "again {number}"}])
    parent.says("again")
    world.cli("clear", "all")
    parent.says("has removed the breakpoints")
    eventually(lambda: not world.client().ls(running=True), "the job to hang up")


HELPER = "def first(x):\n    y = x + 1\n    z = y * 2\n    return z\n"
EDITED = "import os\n\n\ndef first(x):\n    y = x + 1\n    added = 0\n    z = y * 2\n    return z\n"


@pytest.mark.parametrize("edited", ["on the laptop", "where the job runs"])
def test_a_file_that_has_been_edited_keeps_the_breakpoints_on_unchanged_lines(world, gateway, edited):
    world.write(HELPER, "cluster/helper.py")
    world.write("def first(x):\n    other = 5\n    return other\n", "cluster/elsewhere/helper.py")
    job = world.job(
        "import helper, elsewhere.helper as other\nbreakpoint()\nprint(other.first(1), helper.first(1))",
        "cluster/job.py",
    )
    world.ls(wait=1)
    own = world.write(EDITED, "laptop/helper.py" if edited == "on the laptop" else "cluster/helper.py")
    editor = gateway.editor().attach()
    editor.stop()
    assert editor.set_breakpoints(own, [{"line": 6}, {"line": 7}]) == [False, True]
    assert ("has been changed" in editor.breakpoints[0]["message"], editor.breakpoints[1]["line"]) == (True, 7)
    assert editor.set_breakpoints(world.write("x = 1", "another-project/unrelated.py"), [{"line": 1}]) == [False]
    assert (editor.step("continue"), editor.value("y")) == (("first", 3), "2")
    editor.go()
    assert "5 4" in job.finish()


def test_other_threads_run_on_show_their_stacks_and_can_be_paused(world, gateway):
    job = world.job("""
        import threading, time
        def spin():
            global turns
            while turns >= 0:
                turns += 1; time.sleep(0.01)
        turns = 0
        thread = threading.Thread(target=spin, name="spinner")
        thread.start()
        breakpoint()
        thread.join()
    """)
    editor = gateway.editor().attach(linesStartAt1=False)
    assert editor.stop() == ("<module>", 8)
    before = int(editor.value("turns"))
    eventually(lambda: int(editor.value("turns")) > before)
    spinner = next(thread["id"] for thread in editor.ask("threads")["threads"] if thread["name"] == "spinner")
    (frame,) = editor.ask("stackTrace", threadId=spinner)["stackFrames"]
    assert (frame["name"], editor.ask("scopes", frameId=frame["id"])["scopes"]) == ("spin", [])
    editor.send(
        "evaluate", expression="print('early'); time.sleep(600)", context="repl", frameId=editor.frames[0]["id"]
    )
    editor.says("early")
    editor.ask("pause", threadId=spinner)
    assert (editor.stop()[0], editor.stopped["threadId"]) == ("spin", spinner)
    editor.set_breakpoints(world.folder / "job.py", [{"line": 3}])
    assert editor.step("continue") == ("spin", 3)
    editor.value("globals().update(turns=-9)", "repl")
    editor.ask("disconnect")
    job.finish()


def test_a_step_that_fails_stops_at_the_error_with_no_filter(world, gateway):
    job = world.job("""
        def main():
            breakpoint()
            try:
                1 / 0
            finally:
                print("cleaned")
        main()
    """)
    editor = gateway.editor().attach()
    editor.stop()
    stops = []
    while editor.stopped["reason"] != "exception":
        stops.append(editor.step())
    assert (stops[-1], ("main", 6) in stops) == (("main", 4), True)
    assert ("cleaned\n" in editor.console, "1 / 0" in editor.console) == (True, True)
    editor.go()
    assert job.finish(1).count("ZeroDivisionError") == 1


@pytest.mark.ray
def test_on_ray_following_a_call_failing_in_a_task_and_reaching_a_worker_that_was_idle(on_ray):
    job = on_ray.job("""
        import ray
        @ray.remote(num_cpus=8, max_retries=0)
        def task(divisor):
            total = 6
            return total / divisor
        ray.init()
        ray.get(task.remote(1))
        breakpoint()
        print("result", ray.get(task.remote(2)))
        breakpoint()
        failing = task.remote(0)
        try: ray.get(failing)
        except ZeroDivisionError: print("the driver got it")
    """)
    file, gateway = on_ray.folder / "job.py", Gateway(on_ray)
    parent = gateway.editor().attach(children=True)
    driver = gateway.child_of(parent)
    driver.stop()
    assert driver.set_breakpoints(file, [{"line": line_of(file, "return total")}]) == [True]
    driver.go()
    task = gateway.child_of(parent)
    assert (task.stop(), task.value("divisor")) == (("task", 5), "2")
    task.set_breakpoints(file, [])
    task.go()
    assert [driver.stop(), driver.step(), driver.step("stepIn")] == [("<module>", line) for line in (10, 11, 12)]
    task = gateway.child_of(parent)
    assert [task.stop(), task.step(), task.step()] == [("task", 4), ("task", 5), ("task", 5)]
    assert (task.stopped["reason"], "ZeroDivisionError" in task.console) == ("exception", True)
    task.go()
    driver.go()
    assert "result 3.0" in job.finish()
    assert ("the driver got it" in job.output, "Traceback" in job.output) == (True, False)


def test_a_function_on_one_line_logs_each_call_and_a_message_changes_nothing(world, gateway):
    file = world.write("def one(x): return x\nprint([one(number) for number in range(30)][-1])")
    breakpoints = {file: [{"line": 1, "logMessage": "{x:.1f} {(x := 7)}"}]}
    parent = gateway.editor().attach(children=True, breakpoints=breakpoints)
    assert world.job(file).finish() == "29\n"
    parent.says("".join(f"{number}.0 7\n" for number in range(30)))


def test_a_stop_at_a_raised_error_keeps_nothing_alive(world, gateway):
    editor = gateway.editor().attach(filters=["raised"])
    job = world.job("""
        import gc, weakref
        gc.disable()
        class Tensor: pass
        def allocate():
            global watched
            tensor = Tensor()
            watched = weakref.ref(tensor)
            raise MemoryError
        try: allocate()
        except MemoryError: pass
        print("kept", watched())
    """)
    assert [editor.stop(), editor.step("continue")] == [("allocate", 8), ("<module>", 9)]
    editor.go()
    assert "kept None" in job.finish()
