"""One paused Ray task under raydbg, under each of Ray's debuggers, and under pdb on a bare socket."""

import re
import socket
import sys

import pexpect
import psutil

from tests.support.cluster import Cluster
from tests.support.editor import Editor, Gateway
from tests.support.world import BIN, HOOK, eventually, free_port

from .measure import milliseconds, new_world, record

ROUNDS = 3
TASK = """
    import os, time, ray
    ray.init(runtime_env={{"env_vars": {variables}}})
    def leaf(n):
        return n
    def seconds():
        times = []
        for _ in range(7):
            began = time.process_time()
            for n in range(100_000):
                leaf(n)
            times.append(time.process_time() - began)
        return min(times)
    @ray.remote
    def work(folder):
        before = seconds()
        print("pid", os.getpid(), "ready")
        while not os.path.exists(f"{{folder}}/go"):
            time.sleep(0.01)
        breakpoint()
        os.remove(f"{{folder}}/go")
        while not os.path.exists(f"{{folder}}/go"):
            time.sleep(0.01)
        return seconds() / before
    print("slowdown", ray.get(work.remote(os.getcwd())), "times")
"""
BARE = """
    import pdb, socket, sys
    server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    print("ready")
    sock = server.accept()[0]
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    pdb.Pdb(stdin=sock.makefile("r"), stdout=sock.makefile("w")).set_trace()
    pass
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
    family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    # debugpy's adapter leaves the process tree.
    family += [each for each in psutil.process_iter(["cmdline"]) if "--for-server" in (each.info["cmdline"] or ())]
    return {
        ("memory", "MB"): sum(each.memory_full_info().uss for each in set(family)) / 1e6,
        ("processes", ""): len(set(family)),
        ("ports", ""): sum(link.status == "LISTEN" for each in set(family) for link in each.net_connections()),
        ("threads", ""): sum(each.num_threads() for each in set(family)),
    }


def pause_a_task(world, who, samples):
    go = world.folder / "go"
    go.unlink(missing_ok=True)
    job = world.start(sys.executable, world.write(TASK.format(variables=PEERS[who])), env=PEERS[who])
    pid = int(re.search(r"pid (\d+) ready", job.says(" ready"))[1])
    before = footprint(pid)
    go.touch()
    job.says(PAUSED[who])
    for (name, unit), value in footprint(pid).items():
        samples.setdefault((f"One paused Ray worker, added {name}", who, unit), []).append(value - before[name, unit])
    return job


def finish(world, job):
    eventually(lambda: not (world.folder / "go").exists())
    (world.folder / "go").touch()
    return float(re.search(r"slowdown (\S+) times", job.finish())[1])


def at_terminal(world, who, samples):
    job = pause_a_task(world, who, samples)
    terminal = None

    def expect(text):
        while terminal.expect_exact([text, "\x1b[6n"]):
            terminal.send("\x1b[1;1R")  # A terminal answers where its cursor is.

    def command(number):
        terminal.send(f"p {number} + 1000000\r")
        expect(str(number + 1000000))
        expect("(Pdb)")

    def first_answer():
        nonlocal terminal
        program = ["raydbg", "attach"] if who == "raydbg" else ["ray", "debug"]
        terminal = pexpect.spawn(str(BIN / program[0]), program[1:], env={**world.env, **PEERS[who]}, timeout=60)
        terminal.delaybeforesend = terminal.delayafterread = None
        if who != "raydbg":
            expect("Enter breakpoint index")
            terminal.send("0\r")
        expect("(Pdb)")
        command(1)

    samples.setdefault(("From the attach command to the first answer", who, "ms"), []).append(
        milliseconds(first_answer)
    )
    later = [milliseconds(lambda number=number: command(number)) for number in range(2, 32)]
    samples.setdefault(("A later command, at the terminal", who, "ms"), []).extend(later)
    terminal.send("c\r")
    finish(world, job)
    terminal.close(force=True)


def in_editor(world, who, gateway, samples):
    job = pause_a_task(world, who, samples)
    port = gateway.port if who == "raydbg" else int(re.search(r"listening on \S+:(\d+)", job.output)[1])
    for state in ("cold", "warm") if who == "raydbg" else ("warm",):
        editor = Editor.at(port)
        took = milliseconds(lambda editor=editor: editor.attach({"justMyCode": False}).stop())
        samples.setdefault((f"From an editor's attach to its first stop, {state}", who, "ms"), []).append(took)
        editor.ask("disconnect", suspendDebuggee=state == "cold")
        editor.close()
    samples.setdefault(("Call-heavy code after an editor detaches", who, "x"), []).append(finish(world, job))


def programmatically(world):
    port = free_port()
    world.start(sys.executable, world.write(BARE, "bare.py"), port).says("ready")
    with socket.create_connection(("127.0.0.1", port)) as sock:

        def ask(line=b"p 1\n"):
            sock.sendall(line)
            while not sock.recv(4096).endswith(b"(Pdb) "):
                pass

        record(
            "From the attach command to the first answer", "bare pdb", [milliseconds(lambda: (ask(b""), ask()))], "ms"
        )
        record("A later command, from Python", "bare pdb", [milliseconds(ask) for _ in range(2000)], "ms")
    job = world.job("breakpoint()", name="plain.py")
    job.says("Attach with")
    with world.client(address=world.address()).attach() as session:
        record(
            "A later command, from Python",
            "raydbg",
            [milliseconds(lambda: session.run("p 1")) for _ in range(2000)],
            "ms",
        )
        session.run("c")


def run():
    samples = {}
    with new_world() as world:
        world.broker()
        programmatically(world)
        Cluster(world, "--num-cpus=2", "--include-dashboard=false")
        gateway = Gateway(world)
        for _ in range(ROUNDS):
            for who in ("raydbg", "Ray legacy"):
                at_terminal(world, who, samples)
            for who in ("raydbg", "Ray debugpy"):
                in_editor(world, who, gateway, samples)
            for who, variables in (("raydbg", HOOK), ("no hook", {})):
                said = world.start(sys.executable, world.write(THROUGHPUT), env=variables).finish()
                samples.setdefault(("Ray tasks", who, "a second"), []).append(float(re.search(r"rate (\S+)", said)[1]))
    for (what, who, unit), values in samples.items():
        record(what, who, values, unit)
