"""How long `raydbg reload` takes, and what it and `raydbg.retry` cost a job. It needs torch, and root for Slurm."""

import contextlib
import sys
import tempfile
from pathlib import Path

from tests.support import hangs, models
from tests.support.site import Site
from tests.support.world import HOOK, free_port

from .measure import Samples, milliseconds, new_world, number_after

ROUNDS = 7
RANKS = """
    import torch.distributed as dist
    def pace():
        return 0.100
    torch.optim.SGD([torch.ones(1)])  # It imports much.
    first = 16 * int(os.environ["SLURM_PROCID"])
    for rank in range(first, first + 16):
        if os.fork() == 0:
            os.environ.update(RANK=str(rank), WORLD_SIZE="32")
            dist.init_process_group("gloo")
            say("up")
            while True:
                time.sleep(pace())
                dist.all_reduce(torch.ones(1))
    os.wait()
"""
WORK = """
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
    def best_of(rounds, work):
        times = []
        for _ in range(rounds):
            began = time.perf_counter()
            work()
            times.append(time.perf_counter() - began)
        return min(times)
"""
CALLS = "say(f'calls {best_of(15, lambda: fibonacci(25))}')\n"
STEPS = """
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.attention, self.norm = nn.MultiheadAttention(64, 4), nn.LayerNorm(64)
            self.up, self.down = nn.Linear(64, 256), nn.Linear(256, 64)
        def forward(self, x):
            y = self.norm(x)
            x = x + self.attention(y, y, y)[0]
            return x + self.down(F.gelu(self.up(self.norm(x))))
    model = nn.Sequential(*(Block() for _ in range(4)))
    optimizer, batch = torch.optim.AdamW(model.parameters()), torch.randn(64, 8, 64)
    def step():
        loss = model(batch).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    say(f"step {best_of(60, step)}")
"""


def reload_on_slurm(samples):
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder, contextlib.closing(Site(Path(folder))) as site:
            file = hangs.write(site.login, models.PRELUDE, RANKS)
            variables = {**HOOK, "MASTER_ADDR": "n1", "MASTER_PORT": str(free_port())}
            job = site.sbatch("--nodes=2", "--wrap", f"srun {sys.executable} {file}", env=variables)
            hangs.is_up(job, times=32)
            site.laptop.cli("connect", "--ssh", "login")
            site.laptop.cli("jobs")  # It logs in.

            def reload(site=site):
                said = site.laptop.cli("reload", "job.py")
                assert "at the same step" in said and "changed  pace" in said, said

            for number, who in enumerate(("the first time", "again", "again"), 1):
                site.laptop.write(file.read_text().replace("0.100", f"0.10{number}"))
                samples.add("`raydbg reload` on 32 training ranks, from the laptop", who, "ms", milliseconds(reload))


def after_a_reload(world, samples):
    file = hangs.write(
        world, WORK, CALLS.replace("calls", "before"), "wait_for_go()\n", CALLS.replace("calls", "after")
    )
    job = world.job(file)
    job.says("before")
    world.cli("reload", world.write(file.read_text().replace("n < 2", "n <= 1"), "laptop/job.py"))
    hangs.release(world)
    log = job.finish()
    (world.folder / "go").unlink()
    ratio = number_after("after", log) / number_after("before", log)
    samples.add("Call-heavy code after a reload", "against before it", "x", ratio)


def under_retry(world, samples, what, word, *parts):
    file = hangs.write(world, *parts)
    plain, rewritten = (
        number_after(word, world.start(sys.executable, *launcher, file).finish())
        for launcher in ((), ("-m", "raydbg.retry"))
    )
    samples.add(f"{what} under raydbg.retry", "against plain Python", "x", rewritten / plain)


def run():
    samples = Samples()
    with new_world() as world:
        for _ in range(ROUNDS):
            under_retry(world, samples, "Call-heavy code", "calls", WORK, CALLS)
            under_retry(world, samples, "A training step", "step", models.PRELUDE, WORK, STEPS)
            after_a_reload(world, samples)
    reload_on_slurm(samples)
    samples.record()
