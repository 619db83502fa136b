"""Each fault of a client, a broker or the network: while idle, attached, in mid-output and in mid-step."""

import contextlib
import signal
import subprocess

import psutil
import pytest

from tests.support import inside
from tests.support.editor import Editor
from tests.support.network import Network
from tests.support.world import TIMEOUT, eventually, free_port, variant

JOB = """
    import os, time
    def gate(name):
        open(f"{name}.reached", "w").close()
        while not os.path.exists(f"{name}.open"):
            time.sleep(0.01)
    def main():
        runs = []
        breakpoint()
        gate("step")
        print("runs", runs)
    main()
"""
SLOW_OUTPUT = "runs.append(1); print('first half'); gate('output'); print('second half')"


class Terminal:
    def __init__(self, world, route):
        self.process = world.start("raydbg", "attach", *route, "all", stdin=subprocess.PIPE)
        self.process.says("main()")
        self._asked = 0

    def send(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def value(self, expression):
        self._asked += 1
        self.send(f"print('answer {self._asked}:', {expression}, 'end')")
        mark = f"answer {self._asked}: "
        return eventually(lambda: self.process.says(mark).partition(mark)[2].rpartition(" end")[0])

    def step(self):
        self.send("n")

    def stops_at(self, line):
        self.process.says(f"job.py({line})")

    def hears_of_the_output(self):
        assert self.process.says("second half").count("first half") == 1

    def recover(self):
        pass


class InEditor:
    def __init__(self, world, route):
        self.process = world.start("raydbg", "dap", "--stdio", *route, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.editor = Editor.through(self.process).attach({"task": "all"})
        self.editor.stop()
        self._heard = 0

    def send(self, line):
        self._seq = self.editor.send("evaluate", expression=line, context="repl", frameId=self.editor.frames[0]["id"])

    def value(self, expression):
        return self.editor.value(expression)

    def step(self):
        self.editor.go("next")

    def stops_at(self, line):
        assert self.editor.frames[0]["line"] == line or self.editor.stop() == ("main", line)

    def hears_of_the_output(self):
        assert "unknown whether this ran" in self.editor.take(request_seq=self._seq)["message"]

    def recover(self):
        """After each fault the gateway attaches again, and the job shows its stop again."""
        self._heard += 1
        eventually(lambda: self.editor.console.count("reconnected") >= self._heard, lambda: self.editor.console)
        self.editor.stop()


class Site:
    """A job, its brokers, and one kind of fault."""

    def __init__(self, world, fault):
        self.world, self.fault = world, fault
        self.route, variables = (), {}
        self.options = () if fault == "broker on a new port" else ("--port", free_port())
        self.broker = world.broker(*self.options)
        if fault == "upper broker":
            variables = {"RAYDBG_HOME": str(world.folder / "lower")}
            world.broker("--uplink", world.address("uplink"), env=variables)
        elif fault in ("partition", "broker on the same port"):
            address = world.address()
            if fault == "partition":
                self.network = world.cleanup.enter_context(contextlib.closing(Network(self.options[1])))
                address = self.network.through(address)
            self.route, variables = ("--address", address), {"RAYDBG_ADDRESS": address}
        self.job = world.job(JOB, **variables)

    def inject_fault(self, client, meanwhile=lambda: None):
        """Cause the fault, and return whether the client survives it."""
        if self.fault == "partition":
            self.network.open.clear()
            meanwhile()
            self.network.cut()
            self.network.open.set()
        elif "broker" in self.fault:
            self.broker.kill()
            self.broker.wait()
            meanwhile()
            self.broker = self.world.broker(*self.options)
        else:
            if client is not None:
                client.process.send_signal(signal.SIGKILL if self.fault == "client killed" else signal.SIGSTOP)
            meanwhile()
            return False
        return True


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("client killed", Terminal),
        ("client killed", InEditor),
        ("laptop asleep", Terminal),
        variant("laptop asleep", InEditor),
        variant("broker on the same port", Terminal),
        ("broker on the same port", InEditor),
        ("broker on a new port", Terminal),
        variant("broker on a new port", InEditor),
        ("upper broker", Terminal),
        variant("upper broker", InEditor),
        variant("partition", Terminal),
        ("partition", InEditor),
    ],
)
@pytest.mark.slow
def test_the_pause_and_the_result_survive(world, fault, kind):
    site = Site(world, fault)
    (before,) = world.ls(wait=1)

    def inject_fault(client, gate=None):
        if gate:
            eventually((world.folder / f"{gate}.reached").exists)
        if site.inject_fault(client, (world.folder / f"{gate or 'no gate'}.open").touch) and client is not None:
            client.recover()
            return client
        world.ls(wait=1)
        return kind(world, site.route)

    client = inject_fault(inject_fault(None))
    assert client.value("runs") == "[]"
    client.send(SLOW_OUTPUT)
    earlier, client = client, inject_fault(client, "output")
    if client is earlier:
        client.hears_of_the_output()
    assert client.value("runs") == "[1]"
    client.step()
    client.stops_at(9)
    client.step()
    client = inject_fault(client, "step")
    client.stops_at(10)
    assert [(entry["id"], entry["line"]) for entry in world.ls(wait=1)] == [(before["id"], 10)]
    world.cli("attach", "all", "--steal", "-c", "c")
    assert site.job.finish().endswith("runs [1]\n")


@pytest.mark.slow
def test_a_client_notices_a_silent_link_and_sends_a_lost_command_once(world):
    port = free_port()
    world.broker("--port", port)
    job = world.job(JOB)
    with contextlib.closing(Network(port)) as network:
        client = world.client(address=network.through(world.address()))
        session = client.attach()
        network.open.clear()
        session.send("runs.append(1) or runs")
        assert "stopped answering" in eventually(lambda: session.event(1)).text
        network.cut()
        network.open.set()
        assert session.read(TIMEOUT).endswith("[1]\n")
        assert session.run("runs") == "[1]\n"
    assert job.poll() is None


def test_a_worker_whose_link_is_cut_again_and_again_is_not_taken_for_dead(world):
    port = free_port()
    world.broker("--port", port)
    with contextlib.closing(Network(port)) as network:
        _, session = world.session(JOB, RAYDBG_ADDRESS=network.through(world.address()))
        for number in range(1, 9):
            network.cut()
            assert session.run("runs.append(1) or len(runs)").endswith(f"{number}\n")


def test_a_killed_worker_leaves_the_outcome_unknown_and_says_so(world, broker):
    job, session = world.session(JOB)
    session.send("gate('output')")
    eventually((world.folder / "output.reached").exists)
    job.kill()
    with pytest.raises(Exception, match="its process has ended; it is unknown whether `gate"):
        session.read()
    job = world.job(JOB)
    editor = InEditor(world, ())
    job.kill()
    editor.editor.take(event="terminated")
    assert "its process has ended" in editor.editor.console


def test_a_client_that_stops_reading_a_gigabyte_holds_up_nobody(world, broker):
    job, stalled = world.session("import numpy\nbig = numpy.zeros(1 << 30, 'u1')\nbreakpoint()\nprint('whole')")
    _, other = world.session(JOB, name="other.py")
    processes = [psutil.Process(process.pid) for process in (job, broker)] + [psutil.Process()]
    before = [process.memory_info().rss for process in processes]
    assert "Output is cut" in stalled.run("for _ in range(1024): print('x' * (1 << 20))\n")
    stalled.send(f"save big {world.folder}/big.npy")
    eventually(lambda: stalled.has_news)
    assert [other.run(f"{number}") for number in range(200)] == [f"{number}\n" for number in range(200)]
    assert max(process.memory_info().rss - old for process, old in zip(processes, before)) < 64 << 20
    stalled.close()
    world.cli("continue", "job.py")
    assert "whole" in job.finish()


def test_sends_that_would_block_lose_nothing(world):
    port = free_port()
    world.broker("--port", port)
    with contextlib.closing(Network(port)) as network:
        _, session = world.session(JOB, RAYDBG_ADDRESS=network.through(world.address()))
        debugger = f"{inside.module('raydbg.worker_hook.core.process.current')}.debugger()"
        shrink = f"{debugger}.link._link.connection.sock.setsockopt(1, 7, 1)"
        session.run(f"import pickle, sys; data = os.urandom(3 << 20); {shrink}")  # SOL_SOCKET, SO_SNDBUF
        session.run(f"save data {world.folder}/data")
        assert session.run("pickle.load(open('data', 'rb')) == data") == "True\n"
