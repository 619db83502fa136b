"""DAP scenarios, against real jobs and real debugpy."""

import os
import socket
import subprocess
import sys

import psutil
import pytest

from tests.support.editor import Editor, Gateway
from tests.support.world import eventually, free_port, need

JOB = """
    import json, sys
    def double(number):
        return number * 2
    def main():
        total, sizes = 0, {"a": [1, 2]}
        breakpoint()
        for index in range(4):
            total += double(index)
        text = json.dumps(total)
        return text
    print("result", main())
    tools = map(sys.monitoring.get_events, range(6)) if sys.version_info >= (3, 12) else []
    print("tracing", sys.gettrace(), sys._getframe().f_trace, any(tools))
"""


@pytest.fixture
def gateway(world, broker):
    return Gateway(world)


def test_values_and_steps(world, gateway):
    job = world.job(JOB)
    world.ls(wait=1)
    assert "False" in world.cli("eval", "all", "'debugpy' in sys.modules")
    editor = gateway.editor().attach()
    assert (editor.stop(), editor.stopped["reason"]) == (("main", 6), "breakpoint")
    assert editor.frames[0]["source"] == {"name": "job.py", "path": str(world.folder / "job.py")}
    local = editor.ask("scopes", frameId=editor.frames[0]["id"])["scopes"][0]["variablesReference"]
    variables = {row["name"]: row for row in editor.ask("variables", variablesReference=local)["variables"]}
    inside = editor.ask("variables", variablesReference=variables["sizes"]["variablesReference"])["variables"]
    assert (variables["total"]["value"], "[1, 2]" in [row["value"] for row in inside]) == ("0", True)
    editor.ask("setVariable", variablesReference=local, name="total", value="100")
    editor.value("total += 1; print('typed', total)", "repl")
    assert (editor.value("total"), editor.console.count("typed 101")) == ("101", 1)
    targets = editor.ask("completions", frameId=editor.frames[0]["id"], text="siz", column=4)["targets"]
    assert "sizes" in [target["label"] for target in targets]
    assert not editor.take(request_seq=editor.send("evaluate", expression="sys.exit(3)", context="repl"))["success"]
    steps = [editor.step(command) for command in ("next", "next", "stepIn", "stepOut")]
    assert steps == [("main", 7), ("main", 8), ("double", 3), ("main", 8)]
    editor.set_breakpoints(world.folder / "job.py", [{"line": 9}])
    assert [editor.step("continue"), editor.step("stepIn")] == [("main", 9), ("main", 10)]
    process = psutil.Process(job.pid)
    assert ([connection.status for connection in process.net_connections()], process.children()) == (
        ["ESTABLISHED"],
        [],
    )
    eventually(lambda: process.num_threads() == 2, "the background threads to end")
    editor.ask("disconnect", terminateDebuggee=True)
    assert job.finish().endswith("result 113\ntracing None None False\n")


def test_conditional_counted_and_log_breakpoints(world, gateway):
    job = world.job(JOB)
    breakpoints = [{"line": 3, "logMessage": "doubling {number}"}, {"line": 8, "condition": "index == 1"}]
    editor = gateway.editor().attach(
        breakpoints={world.folder / "job.py": [*breakpoints, {"line": 7, "hitCondition": ">= 5"}]}
    )
    editor.stop()
    assert (editor.step("continue"), editor.value("index")) == (("main", 8), "1")
    assert (editor.step("continue"), editor.value("index")) == (("main", 7), "3")
    editor.go()
    editor.take(event="terminated")
    assert "".join(f"doubling {n}\n" for n in range(4)) in editor.console
    job.finish()


def test_a_running_task_can_be_paused_and_given_breakpoints(world, gateway):
    job = world.job("def spin(going=True):\n    breakpoint()\n    while going:\n        going = 1\nspin()")
    editor = gateway.editor().attach()
    editor.stop()
    editor.go()
    eventually(lambda: not world.ls())
    assert (editor.step("pause")[0], editor.stopped["reason"]) == ("spin", "pause")
    editor.go()
    eventually(lambda: not world.ls())
    editor.set_breakpoints(world.folder / "job.py", [{"line": 3}])
    assert editor.stop() == ("spin", 3)
    editor.value("going = False", "repl")
    editor.ask("terminate")
    editor.ask("disconnect")
    job.finish()


def test_each_process_arrives_as_a_child_up_to_the_stated_number(world, gateway):
    jobs = [world.job(JOB, name=f"job{rank}.py", RANK=str(rank)) for rank in range(3)]
    world.ls(wait=3)
    parent = gateway.editor().attach({"maxSessions": 2, "justMyCode": True}, children=True)
    children = [gateway.child_of(parent) for _ in range(2)]
    assert [child.name.partition(" on ")[0] for child in children] == ["rank 0: main", "rank 1: main"]
    parent.says('"task": "rank=0-3"')
    assert [child.stop() for child in children] == [("main", 6)] * 2
    assert world.ls("rank=2")[0]["state"] == "paused"
    children[0].go()
    children[0].take(event="terminated")
    assert gateway.child_of(parent).name.startswith("rank 2: main")
    children[1].ask("disconnect")
    jobs[1].finish()
    world.job(JOB, name="late.py", RANK="9")
    assert gateway.child_of(parent).name.startswith("rank 9: main")


def test_task_narrows_the_sessions(world, gateway):
    for rank in range(3):
        world.job(JOB, name=f"job{rank}.py", RANK=str(rank))
        world.ls(wait=rank + 1)
    editor = gateway.editor().attach({"task": "rank=1-2"}, children=True)
    editor.stop()
    assert editor.frames[0]["source"]["name"] == "job1.py"
    assert gateway.child_of(editor).name.startswith("rank 2: main")
    assert [entry["state"] for entry in world.ls()] == ["paused", "attached", "attached"]


THREADS = """
    import threading
    def work(value):
        breakpoint()
        value += 1
        print("value", value)
    for value in (10, 20):
        threading.Thread(target=work, args=(value,), name=f"t{value}").start()
"""


def test_one_thread_under_pdb_and_one_under_the_editor_then_back_and_forth(world, gateway):
    job = world.job(THREADS)
    world.ls(wait=2)
    session = world.client().attach("thread=t10")
    editor = gateway.child_of(gateway.editor().attach(children=True))
    assert (editor.stop(), editor.step(), editor.value("value")) == (("work", 3), ("work", 4), "20")
    assert "job.py(4)" in session.run("n")
    session.run("c")
    assert "(editor) is attached" in world.error("attach", "thread=t20", "-c", "c")
    editor.close()
    (entry,) = eventually(lambda: world.ls("state=paused"))
    assert "job.py(5)" in world.attach(entry["id"], "n", "value = 7")
    editor = gateway.editor().attach()
    assert (editor.stop(), editor.value("value")) == (("work", 5), "7")
    world.cli("attach", "--steal", "-c", "c")
    editor.take(event="terminated")
    assert ("value 11" in job.finish(), "value 7" in job.output) == (True, True)


def test_the_threads_of_one_process_share_a_child_and_move_alone(world, gateway):
    job = world.job(THREADS)
    world.ls(wait=2)
    editor = gateway.child_of(gateway.editor().attach(children=True))
    assert sorted(thread["name"] for thread in editor.ask("threads")["threads"]) == [
        "MainThread",
        "work (t10)",
        "work (t20)",
    ]
    values = []
    for _ in range(2):
        editor.stop()
        values.append(editor.value("value"))
        editor.go()
    assert sorted(values) == ["10", "20"]
    job.finish()


def test_a_pause_in_library_code_shows_and_steps(world, gateway):
    world.write("def inner():\n    breakpoint()\n    return 1", "site-packages/library.py")
    world.job("import library\nlibrary.inner()", PYTHONPATH=str(world.folder / "site-packages"))
    editor = gateway.editor().attach({"justMyCode": True})
    assert [editor.stop(), editor.step()] == [("inner", 2), ("inner", 3)]


@pytest.mark.parametrize("local", ["same", "differs", "missing", "mapped"])
def test_sources(world, gateway, local):
    remote = world.write(JOB, "cluster/scratch/job.py")
    workspace = world.folder / "laptop"
    mine = workspace / "src" / "job.py"
    mine.parent.mkdir(parents=True)
    if local != "missing":
        edit = b"" if local == "same" else b"# edited"
        mine.write_bytes(remote.read_bytes().replace(b"\n", b"\r\n") + edit)
    ran = remote.read_text()
    world.job(remote)
    world.ls(wait=1)
    assert "breakpoint()" in world.attach("all", "l")
    remote.unlink()
    mappings = [{"localRoot": str(mine.parent), "remoteRoot": str(remote.parent)}] if local == "mapped" else []
    editor = gateway.editor().attach({"cwd": str(workspace), "pathMappings": mappings})
    editor.stop()
    source = editor.frames[0]["source"]
    if local in ("same", "mapped"):
        assert source == {"name": "job.py", "path": str(mine)}
    else:
        assert editor.ask("source", source=source, sourceReference=source["sourceReference"])["content"] == ran
        assert editor.set_breakpoints(mine, [{"line": 8}]) == [local == "differs"]
        editor.set_breakpoints(mine, [])
    assert editor.set_breakpoints(source, [{"line": 9}]) == [True]
    assert editor.step("continue") == ("main", 9)


@pytest.mark.parametrize(
    ("stand_in", "cause"), [("raise ImportError", "not installed"), ("__version__ = '1.8.0'", "too old")]
)
def test_without_a_usable_debugpy_the_editor_is_told_and_the_terminal_works(world, gateway, stand_in, cause):
    world.write(stand_in, "debugpy.py")
    job = world.job(JOB)
    editor = gateway.editor()
    editor.ask("initialize")
    assert cause in editor.take(request_seq=editor.send("attach"))["message"]
    editor.take(event="terminated")
    world.attach("all", "total = 8", "c")
    assert "result 20" in job.finish()


def test_the_exception_view(world, gateway):
    job = world.job(
        "def f(x):\n    try: {}[x]\n    except KeyError: raise ValueError('bad ' + x)\nf('key')", RAYDBG_POST_MORTEM="1"
    )
    editor = gateway.editor().attach()
    assert (editor.stop(), editor.stopped["reason"], editor.value("x")) == (("f", 3), "exception", "'key'")
    info = editor.ask("exceptionInfo", threadId=editor.stopped["threadId"])
    assert (info["exceptionId"], info["description"], editor.frames[-1]["name"]) == (
        "ValueError",
        "bad key",
        "[KeyError] f",
    )
    editor.go("next")
    assert job.finish(1).count("\nValueError: bad key\n") == 1


def test_a_session_outlives_its_broker(world, broker, gateway):
    world.job(JOB)
    editor = gateway.editor().attach(breakpoints={world.folder / "job.py": [{"line": 9}]})
    editor.stop()
    broker.kill()
    world.broker()
    assert [editor.stop(), editor.step("continue")] == [("main", 6), ("main", 9)]


def test_stdio_through_a_pipe(world, broker):
    job = world.job(JOB)
    adapter = world.start("raydbg", "dap", "--stdio", "--via", "env", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    editor = Editor.through(adapter).attach()
    assert editor.stop() == ("main", 6)
    editor.ask("disconnect")
    editor.close()
    adapter.finish()
    job.finish()


def test_the_port_beside_a_broker_and_a_taken_port(world):
    port = free_port()
    world.broker("--dap-port", port)
    assert f"port {port} is taken" in world.error("dap", "--port", port)
    world.job(JOB)
    editor = Editor.at(port).attach()
    assert editor.stop() == ("main", 6)
    editor.close()


@pytest.mark.parametrize(
    "data",
    [
        b"Content-Length: 99999999\r\n\r\n",
        b"Content-Length: 2\r\n\r\n[]",
        b"Content-Length: 3\r\n\r\n{x}",
        b'Content-Length: 18\r\n\r\n{"type":"request"}',
        b"POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}",
        b"x" * 1000,
    ],
    ids=range(6),
)
def test_bad_input_closes_that_connection_only(world, data):
    gateway = Gateway(world)
    good = gateway.editor()
    with socket.create_connection(("127.0.0.1", gateway.port), 60) as bad:
        bad.sendall(data)
        assert bad.recv(1) == b""
    assert good.ask("initialize")["supportsLogPoints"]
    assert "Traceback" not in gateway.process.output


def test_the_port_refuses_another_user(world):
    need(sys.platform == "linux" and os.geteuid() == 0, "root on Linux, to act as another user")
    gateway = Gateway(world)
    code = "import os, socket; os.setuid(65534); s = socket.socket(); "
    code += f"s.connect(('127.0.0.1', {gateway.port})); print(s.recv(1))"
    assert world.run(sys.executable, "-c", code).stdout == "b''\n"
    gateway.process.says("not this user's")


@pytest.mark.ray
@pytest.mark.exhaustive
def test_on_ray_with_a_working_dir(on_ray):
    library = on_ray.write(
        "def work(value):\n    breakpoint()\n    value += 1\n    return value", "project/pkg/steps.py"
    )
    job = on_ray.job("""
        import os, ray
        ray.init(runtime_env={"working_dir": "project"})
        @ray.remote(num_cpus=8)
        def task(first):
            from pkg import steps
            return steps.work(1) if first else 0
        print("results", ray.get([task.remote(True), task.remote(False)]))
    """)
    gateway = Gateway(on_ray)
    editor = gateway.child_of(gateway.editor().attach({"cwd": str(on_ray.folder)}, children=True))
    assert (editor.stop(), editor.name.startswith("task on ")) == (("work", 2), True)
    assert "runtime_resources" in editor.value("__file__")
    assert [frame["source"]["path"] for frame in editor.frames] == [str(library), str(on_ray.folder / "job.py")]
    editor.set_breakpoints(library, [{"line": 4}])
    assert editor.step("continue") == ("work", 4)
    editor.value("value = 40", "repl")
    editor.go("stepIn")
    editor.take(event="terminated")
    assert "results [40, 0]" in job.finish()


@pytest.mark.parametrize(
    ("error", "context", "expression"),
    [("TimeoutError", "watch", "wait()"), ("SystemExit", "repl", "wait()"), ("TimeoutError", "repl", "x = wait()")],
)
def test_a_signal_during_an_expression_reaches_the_job(world, gateway, error, context, expression):
    job = world.job(f"""
        import os, signal, time
        def handler(*_):
            raise {error}("time is up")
        def wait():
            os.write(1, b"waiting\\n")
            time.sleep(600)
        signal.signal(signal.SIGTERM, handler)
        try:
            breakpoint()
        except {error} as raised:
            print("checkpoint, since", raised)
    """)
    editor = gateway.editor().attach()
    editor.stop()
    editor.send("evaluate", expression=expression, context=context, frameId=editor.frames[0]["id"])
    job.says("waiting")
    job.terminate()
    said = job.finish()
    assert ("checkpoint, since time is up" in said, said.count("waiting"), "Traceback" in said) == (True, 1, False)
