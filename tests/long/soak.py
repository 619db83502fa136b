"""Random faults in real processes that are paused, run or have failed. SOAK_SEED chooses them."""

import collections
import contextlib
import os
import random
import signal
import threading
from functools import partial

import psutil
import pytest

import raydbg
from tests.features.rescue.support import under_retry
from tests.support import loops
from tests.support.network import Network
from tests.support.world import TIMEOUT, eventually, free_port

PROCESSES, FAULTS, WARM_UP = 50, 1000, 200
JOB = f"""
    import os
    def work(rank):
        runs, going = 0, True
        breakpoint()
        while going:
            rank += 0
        os.write(1, f"rank {{rank}} ran {{runs}} commands\\n".encode())
    for rank in range({PROCESSES}):
        if os.fork() == 0:
            os.environ["RANK"] = str(rank)
            work(rank)
            os._exit(0)
    assert not any(os.wait()[1] for _ in range({PROCESSES}))
"""
WEIGHTS = {
    "worker link": 30,
    "client link": 25,
    "client dies": 15,
    "stolen": 15,
    "frozen": 13,
    "all links": 1,
    "broker": 1,
}
OF_RUNNING = {
    "breakpoint": 3,
    "logpoint": 3,
    "waking": 3,
    "snapshot": 3,
    "reload": 2,
    "reading": 2,
    "looking": 2,
    "report": 1,
}
WEIGHTS.update(OF_RUNNING)
RUNNERS = 4
RUNNING = f"""
for _ in range({RUNNERS}):
    if os.fork() == 0:
        say("up")
        count("runner")
        os._exit(0)
assert not any(os.wait()[1] for _ in range({RUNNERS}))
"""
FAILURES = 100
FAILING = f"""
import torch
def train(rates):
    model = torch.nn.Linear(1, 1, bias=False)
    model.weight.data.zero_()
    for step in range({FAILURES}):
        rate = rates[step]
        model.weight.data += rate
    say(f"weight {{model.weight.item()}}")
train({{}})
"""


def disturb(kind, world, client, pid, line, cut_link):
    """Do one thing to a running process, and cut its link in the middle of it."""
    on = f"pid={pid}"
    if kind == "breakpoint":
        armed = client.set_breakpoint(line, on=on)
        client.ls(on, wait=1, timeout=TIMEOUT)
        cut_link()
        assert eventually(lambda: answers(client.eval, on, "total == sum(range(step))")) == ["True"]
        client.clear(armed.id)
        client.resume(on)
    elif kind == "logpoint":
        with client.log(line, "{total == sum(range(step))}", on=on) as lines:
            said = loops.first(lines, 2)
            cut_link()
            assert said + loops.first(lines, 20) == ["True"] * 22
    elif kind == "waking":
        cut_link()
        assert eventually(lambda: answers(client.eval, on, "name", running=True)) == ["'runner'"]
    elif kind == "reload":
        edited = world.write(f"# Every line moves.\n{(world.folder / 'running.py').read_text()}", "laptop/running.py")
        assert eventually(lambda: answer(client.reload, edited, on=on)).processes == 1
        cut_link()
        assert eventually(lambda: answer(client.reload, on=on, undo=True)).is_undone
    elif kind == "reading":
        cut_link()
        assert eventually(lambda: answer(client.variable, on, "name"))[0].text == "'runner'"
    elif kind == "report":
        cut_link()
        eventually(lambda: answer(client.report, on, output=world.folder / "report.md"))
        assert "running.py" in (world.folder / "report.md").read_text()
    elif kind == "looking":
        assert eventually(lambda: answer(client.memory, on, sample=0.5)).processes
        cut_link()
        assert eventually(lambda: answer(client.profile, on, duration=0.5)).to_json()["processes"]
    else:
        saved = eventually(lambda: answers(client.snapshot, on))
        with client.open(saved[0]) as snapshot:
            assert snapshot.run("p name") == "'runner'\n"
        os.unlink(snapshot.path)


def answer(command, *arguments, **options):
    """What a command gives. That is nothing while the process is dialling again."""
    with contextlib.suppress(raydbg.RaydbgError):
        return command(*arguments, **options)


def answers(command, *arguments, **options):
    return [group.value for group in answer(command, *arguments, **options) or () if group.value]


@pytest.mark.timeout(3600)
def test_soak(world):
    chance = random.Random(int(os.environ.get("SOAK_SEED", "1")))
    port = free_port()
    broker, watcher = world.broker("--port", port), world.client()
    workers, clients = (world.cleanup.enter_context(contextlib.closing(Network(port))) for _ in range(2))
    address = world.address()
    job = world.job(JOB, RAYDBG_ADDRESS=workers.through(address))
    entries = watcher.ls(wait=PROCESSES, timeout=TIMEOUT)
    running = loops.start(
        world, loops.COUNTING, RUNNING, name="running.py", ups=RUNNERS, RAYDBG_ADDRESS=workers.through(address)
    )
    runners = psutil.Process(running.pid).children()
    line = loops.at(world, "total += step", "running.py")
    ran, kinds = collections.Counter(), collections.Counter()

    def cut_link_of(pid):
        ports = {connection.laddr.port for connection in psutil.Process(pid).net_connections()}
        workers.cut([pair for pair in list(workers.pairs) if peer_port(pair) in ports])

    def usage():
        eventually(
            lambda: all(map(loops.is_at_rest, runners)), "the running processes to have no thread or socket of ours"
        )
        assert {entry.id for entry in watcher.ls(wait=PROCESSES, timeout=TIMEOUT)} == {entry.id for entry in entries}
        processes = [psutil.Process(entry.pid) for entry in entries]
        eventually(lambda: len({process.num_fds() for process in processes}) == 1, "links to settle")
        measures = (lambda process: process.memory_info().rss >> 10, psutil.Process.num_threads, psutil.Process.num_fds)
        served = psutil.Process(broker.pid)
        return [*(max(map(measure, processes)) for measure in measures), *(measure(served) for measure in measures)]

    for entry in entries:  # So that every process has loaded all that a session needs.
        with watcher.attach(entry) as session:
            session.run("n")
        assert watcher.snapshot(entry.id)[0].value  # A pause saves one by itself, once it has been alone for a minute.
    for number in range(FAULTS):
        if number == WARM_UP:
            early = usage()
        entry = chance.choice(entries)
        (kind,) = chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
        kinds[kind] += 1
        if kind in OF_RUNNING:
            runner = chance.choice(runners)
            disturb(kind, world, watcher, runner.pid, line, partial(cut_link_of, runner.pid))
            continue
        watcher.ls(entry.id, wait=1, timeout=TIMEOUT)
        with raydbg.Client(clients.through(address)) as client:
            session = client.attach(entry)
            session.run("runs += 1")
            ran[entry.rank] += 1
            survives = kind not in ("client dies", "stolen")
            session.send("runs += 1;; n" if survives else "n")
            if survives:
                ran[entry.rank] += 1
            if kind == "worker link":
                cut_link_of(entry.pid)
            elif kind in ("client link", "all links"):
                clients.cut()
                workers.cut([] if kind == "client link" else None)
            elif kind == "stolen":
                watcher.attach(entry, steal=True).close()
            elif kind == "frozen":
                os.kill(entry.pid, signal.SIGSTOP)
                clients.cut()
                os.kill(entry.pid, signal.SIGCONT)
            elif kind == "broker":
                broker.kill()
                broker.wait()
                broker = world.broker("--port", port)
            if survives:
                session.read(TIMEOUT)
                assert session.run("runs", TIMEOUT).endswith(f"{ran[entry.rank]}\n"), (number, kind)
                session.close()
        if kind in ("broker", "all links"):
            watcher.ls(wait=PROCESSES, timeout=TIMEOUT)
    late = usage()
    print(f"\nfaults: {dict(kinds)}\nKiB, threads, descriptors (largest worker, then broker): {early} -> {late}")
    growth = [after - before for before, after in zip(early, late)]
    assert all(grown <= most for grown, most in zip(growth, (2048, 0, 0, 16384, 2, 2))), growth
    assert loops.finish(world, running).count("runner is right") == RUNNERS
    assert [group.count for group in watcher.eval("all", "going = False")] == [PROCESSES]
    watcher.resume("all")
    assert sorted(line for line in job.finish().splitlines() if line.startswith("rank")) == sorted(
        f"rank {rank} ran {ran[rank]} commands" for rank in range(PROCESSES)
    )


@pytest.mark.timeout(3600)
@pytest.mark.torch
def test_a_job_that_fails_at_every_step_is_saved_and_retried_while_its_link_is_cut(world):
    chance = random.Random(int(os.environ.get("SOAK_SEED", "1")))
    port = free_port()
    world.broker("--port", port)
    client, workers = world.client(), world.cleanup.enter_context(contextlib.closing(Network(port)))
    job = under_retry(world, FAILING, RAYDBG_ADDRESS=workers.through(world.address()))

    def while_cutting(command, *arguments):
        cutter = threading.Timer(chance.uniform(0, 0.1), workers.cut)
        cutter.start()
        said = answer(command, *arguments)
        cutter.join()
        return said

    def has_failed_at(step):
        return answers(client.eval, "all", "step") == [str(step)]

    def has_passed(step):
        if has_failed_at(step):
            answer(client.eval, "all", f"rates[{step}] = 1")
            while_cutting(client.retry, "all")
        return has_failed_at(step + 1) or job.poll() is not None

    saved = 0
    for step in range(FAILURES):
        eventually(partial(has_failed_at, step))
        folder = world.folder / f"saved-{step}"
        if while_cutting(client.checkpoint, "all", str(folder), "model"):
            assert weight_in(folder) == step
            saved += 1
        eventually(partial(has_passed, step))
    print(f"\n{saved} of {FAILURES} checkpoints reported success")
    assert saved and job.finish().endswith(f"weight {FAILURES}.0\n")


def weight_in(folder):
    import torch
    from torch.distributed import checkpoint

    state = {"model": {"weight": torch.zeros(1, 1)}}
    checkpoint.load(state, checkpoint_id=folder)
    return state["model"]["weight"].item()


def peer_port(pair):
    with contextlib.suppress(OSError):
        return pair[0].getpeername()[1]
