"""One paused Ray task under raydbg, under each of Ray's debuggers, and under pdb on a bare socket."""

import re
import sys

import psutil

from tests.support.cluster import Cluster
from tests.support.editor import Editor, Gateway
from tests.support.world import BIN, HOOK, eventually

from . import floor
from .measure import Samples, milliseconds, new_world, number_after
from .typist import Typist

ROUNDS = 7
TASK = """
    import os, time, ray
    ray.init(runtime_env={{"env_vars": {variables}}})
    @ray.remote
    def work(folder):
        import workload
        before = workload.cost()
        print("worker", os.getpid(), "ready")
        while not os.path.exists(f"{{folder}}/go"):
            time.sleep(0.01)
        breakpoint()
        os.remove(f"{{folder}}/go")
        while not os.path.exists(f"{{folder}}/go"):
            time.sleep(0.01)
        return workload.cost() / before
    print("slowdown", ray.get(work.remote(os.getcwd())), "times")
"""
THROUGHPUT = """
    import time, ray
    ray.init()
    nothing = ray.remote(lambda: None)
    ray.get([nothing.remote() for _ in range(500)])
    began = time.perf_counter()
    ray.get([nothing.remote() for _ in range(4000)])
    print("rate", 4000 / (time.perf_counter() - began), "a second")
"""
PEERS = {"raydbg": HOOK, "Ray legacy": {"RAY_DEBUG": "legacy"}, "Ray debugpy": {"RAY_DEBUG": "1"}}
PAUSED = {"raydbg": "Attach with", "Ray legacy": "RemotePdb session open", "Ray debugpy": "Waiting for debugger"}


def footprint(pid):
    family = {psutil.Process(pid), *psutil.Process(pid).children(recursive=True)}
    for process in psutil.process_iter(["cmdline"]):
        if "--for-server" in (process.info["cmdline"] or ()):  # debugpy's adapter leaves the process tree.
            family.add(process)
    return {
        ("memory", "MB"): sum(process.memory_full_info().uss for process in family) / 1e6,
        ("processes", ""): len(family),
        ("ports", ""): sum(link.status == "LISTEN" for process in family for link in process.net_connections()),
        ("threads", ""): sum(process.num_threads() for process in family),
    }


def pause_a_task(world, who, samples):
    go = world.folder / "go"
    go.unlink(missing_ok=True)
    job = world.start(sys.executable, world.write(TASK.format(variables=PEERS[who])), env=PEERS[who])
    pid = int(number_after("worker", job.says(" ready")))
    before = footprint(pid)
    go.touch()
    job.says(PAUSED[who])
    for (name, unit), value in footprint(pid).items():
        samples.add(f"One paused Ray worker, added {name}", who, unit, value - before[name, unit])
    return job


def slowdown(world, job):
    eventually(lambda: not (world.folder / "go").exists())
    (world.folder / "go").touch()
    return number_after("slowdown", job.finish())


def prompt(world, who):
    command = [BIN / "raydbg", "attach"] if who == "raydbg" else [BIN / "ray", "debug"]
    typist = Typist(command, {**world.env, **PEERS[who]})
    if who != "raydbg":
        typist.expect("Enter breakpoint index")
        typist.enter("0")
    return typist


def at_terminal(world, who, samples):
    job = pause_a_task(world, who, samples)
    typist = prompt(world, who)
    typist.measure(samples, who)
    typist.enter("b workload.never_called")
    typist.expect("Breakpoint ")
    typist.enter("c")
    samples.add("Call-heavy code after `c`, with one `b` that is never hit", who, "x", slowdown(world, job))
    typist.close()


def in_editor(world, who, gateway, samples):
    job = pause_a_task(world, who, samples)
    port = gateway.port if who == "raydbg" else int(re.search(r"listening on \S+:(\d+)", job.output)[1])
    states = ("cold", "warm") if who == "raydbg" else ("warm",)
    for state in states:
        editor = Editor.at(port)
        took = milliseconds(lambda editor=editor: editor.attach({"justMyCode": False}).stop())
        samples.add(f"From an editor's attach to its first stop, {state}", who, "ms", took)
        editor.ask("disconnect", suspendDebuggee=state == "cold")
        editor.close()
    samples.add("Call-heavy code after an editor detaches", who, "x", slowdown(world, job))


def throughput(world, turn, samples):
    rates = {}
    order = [("raydbg", HOOK), ("no hook", {})]
    if turn % 2 == 0:
        order.reverse()
    for who, variables in order:
        rates[who] = number_after("rate", world.start(sys.executable, world.write(THROUGHPUT), env=variables).finish())
        samples.add("Empty Ray tasks", who, "a second", rates[who])
    samples.add("Empty Ray tasks", "with the hook over without", "x", rates["raydbg"] / rates["no hook"])


def run():
    samples = Samples()
    with new_world() as world:
        world.broker()
        for _ in range(ROUNDS):
            floor.from_python(world, samples)
        Cluster(world, "--num-cpus=2", "--include-dashboard=false")
        gateway = Gateway(world)
        for _ in range(ROUNDS):
            floor.at_terminal(world, samples)
            for who in ("raydbg", "Ray legacy"):
                at_terminal(world, who, samples)
            for who in ("raydbg", "Ray debugpy"):
                in_editor(world, who, gateway, samples)
        for turn in range(2 * ROUNDS):
            throughput(world, turn, samples)
    samples.record()
