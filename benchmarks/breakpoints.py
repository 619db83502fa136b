"""What a running job pays for a breakpoint or a logpoint, beside debugpy's. It runs on any Python that has torch."""

import subprocess
import sys

from tests.support.editor import Editor
from tests.support.world import HOOK, eventually, free_port, line_of

from .measure import Samples, new_world, number_after

ROUNDS = 5
# For each line of its input, this job runs the function of that name.
JOB = """
    import statistics, sys, time, torch, workload
    torch.set_num_threads(1)
    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.TransformerEncoderLayer(128, 4, 256, batch_first=True)
        def forward(self, x):
            if x.dim() != 3:
                raise ValueError(x.shape)  # Never reached.
            return self.layer(x)
    model = torch.nn.Sequential(*(Block() for _ in range(4)))
    optimizer, batch, square = torch.optim.AdamW(model.parameters(), 1e-5), torch.randn(8, 32, 128), torch.randn(512, 512)
    def step():
        "A step's time over that of a matrix product, taken in turns so that the machine's pace cancels out."
        ratios = []
        for _ in range(15):
            began = time.thread_time()
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
            middle = time.thread_time()
            square @ square @ square @ square @ square
            ratios.append((middle - began) / (time.thread_time() - middle))
        return statistics.median(ratios)
    def step_ms():
        began = time.thread_time()
        model(batch).square().mean().backward()
        optimizer.step()
        return (time.thread_time() - began) * 1000
    def hit(count=20_000):
        total, began = 0, time.thread_time()
        for number in range(count):
            total += number  # Always reached.
        return (time.thread_time() - began) / count * 1e6
    def few_hits():
        return hit(500)
    calls = workload.cost
    def listen():
        import debugpy
        return debugpy.listen(int(sys.argv[1]))[1]
    for number, name in enumerate(sys.stdin):
        print(f"answer{number}", globals()[name.strip()](), flush=True)
"""  # noqa: E501


class Job:
    def __init__(self, world, variables):
        self._asked = 0
        self._process = world.start(sys.executable, world.write(JOB), free_port(), env=variables, stdin=subprocess.PIPE)
        self.run("step")

    def run(self, name):
        self._process.stdin.write(f"{name}\n".encode())
        self._process.stdin.flush()
        word = f"answer{self._asked}"
        self._asked += 1
        eventually(lambda: f"{word} " in self._process.output and self._process.output.endswith("\n"))
        return number_after(word, self._process.output)


class Ours:
    def __init__(self, world):
        self.job = Job(world, HOOK)
        self._world = world

    def set(self, file, line, condition=None, message=None):
        if message:
            self._world.start("raydbg", "log", f"{file}:{line}", message).says("set at")
        else:
            options = ["--if", condition] if condition else []
            assert "set at" in self._world.cli("break", f"{file}:{line}", *options)

    def clear(self):
        self._world.cli("clear", "all")


class Debugpy:
    def __init__(self, world):
        self.job = Job(world, {})
        self._editor = None
        self._file = None

    def set(self, file, line, condition=None, message=None):
        if self._editor is None:
            self._editor = Editor.at(int(self.job.run("listen"))).attach({"justMyCode": True})
        self._file = file
        wanted = {"line": line, "condition": condition, "logMessage": message}
        assert self._editor.set_breakpoints(file, [{key: value for key, value in wanted.items() if value}]) == [True]

    def clear(self):
        self._editor.set_breakpoints(self._file, [])


def measure(world, who, debugger, samples):
    job = debugger.job
    script, workload = world.folder / "job.py", world.folder / "workload.py"
    unhit = {
        "calls": ("Call-heavy code", workload, line_of(workload, "return None")),
        "step": ("A small transformer's training step", script, line_of(script, "# Never reached.")),
    }
    samples.add("A small transformer's training step, with no debugger", who, "ms", job.run("step_ms"))
    before = {name: job.run(name) for name in unhit}
    for name, (what, file, line) in unhit.items():
        debugger.set(file, line)
        samples.add(f"{what}, with a breakpoint that is not hit", who, "x", job.run(name) / before[name])
        debugger.clear()
        samples.add(f"{what}, once that is cleared", who, "x", job.run(name) / before[name])
    for what, name, options in (
        ("A false condition", "hit", {"condition": "number < 0"}),
        ("A log line", "few_hits", {"message": "{number} {total}"}),
    ):
        debugger.set(script, line_of(script, "# Always reached."), **options)
        samples.add(what, who, "us", job.run(name))
        debugger.clear()


def run():
    samples = Samples()
    for _ in range(ROUNDS):
        for who, kind in (("raydbg", Ours), ("debugpy", Debugpy)):
            with new_world() as world:
                world.broker()
                measure(world, who, kind(world), samples)
    samples.record()
