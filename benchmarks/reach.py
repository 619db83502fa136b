"""How long `raydbg break` takes to reach every rank of a job. It needs root, for Slurm."""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

from tests.support import hangs
from tests.support.site import Site
from tests.support.world import HOOK, eventually, line_of

from .measure import Samples, milliseconds, new_world
from .scale import simulate

ROUNDS = 7
RANKS = """
    def never_called():
        return None
    first = 16 * int(os.environ["SLURM_PROCID"])
    for rank in range(first, first + 16):
        if os.fork() == 0:
            os.environ["RANK"] = str(rank)
            say("up")
            read_the_gate()
            os._exit(0)
    os.wait()
"""
_BACK_AT_REST_SECONDS = 4


def on_slurm(samples):
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder, contextlib.closing(Site(Path(folder))) as site:
            file = hangs.write(site.login, RANKS)
            job = site.sbatch("--nodes=2", "--ntasks-per-node=1", "--wrap", f"srun {sys.executable} {file}", env=HOOK)
            hangs.is_up(job, times=32)
            site.laptop.cli("connect", "--ssh", "login")
            site.laptop.cli("jobs")  # It logs in.

            def set_one(site=site, file=file):
                said = site.laptop.cli("break", f"job.py:{line_of(file, 'return None')}", "--on", "rank=0-31")
                assert "ranks 0-31: set at" in said, said

            for who in ("the first time, with no broker", "again", "again"):
                samples.add("`raydbg break` on 32 resting ranks, from the laptop", who, "ms", milliseconds(set_one))
                site.laptop.cli("clear", "all")
                time.sleep(_BACK_AT_REST_SECONDS)


def simulated(samples):
    for count in (1000, 10_000):
        with new_world() as world:
            world.broker()
            simulate(world, world.address("worker"), 0, count, "running")
            client = world.client(address=world.address())
            eventually(lambda client=client, count=count: time.sleep(1) or len(client.ls(running=True)) == count)

            def set_one(world=world, count=count):
                assert f"ranks 0-{count - 1}: set at" in world.cli("break", "train.py:128")

            for _ in range(ROUNDS):
                samples.add("`raydbg break`, simulated ranks with links", f"{count:,}", "ms", milliseconds(set_one))
                client.clear("all")


def run():
    for part in (on_slurm, simulated):
        samples = Samples()
        part(samples)
        samples.record()
