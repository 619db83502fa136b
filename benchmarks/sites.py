"""`raydbg ls` with no broker on Slurm, and `raydbg why` over many pods. It needs root, and the pods' programs."""

import contextlib
import tempfile
from pathlib import Path

from tests.support.pods import Pods
from tests.support.site import DEPLOY, Site
from tests.support.world import eventually

from .measure import Samples, milliseconds

ROUNDS = 5
LS = "`raydbg ls` from the laptop, four paused ranks on {} nodes"
RANK = "import time\nprint('up', flush=True)\nfor step in range(10**6):\n    time.sleep(0.05)\n"


def on_slurm(samples):
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Site(Path(folder))) as site:
        file = site.login.write("breakpoint()\n")
        by_hand = (DEPLOY / "slurm/srun.sbatch").read_text().replace("\nsrun", "\nraydbg broker start --detach\nsrun")
        scripts = {"no broker": DEPLOY / "slurm/srun.sbatch", "a broker by hand": site.login.write(by_hand, "b.sbatch")}

        def ls():
            assert len(site.laptop.ls()) == 4

        for nodes in ("open", "closed") * ROUNDS:
            for who, script in scripts.items():
                if nodes == "closed":
                    site.close_compute_nodes()
                site.laptop.cli("connect", "--ssh", "login")
                empty = milliseconds(lambda: site.laptop.error("ls", status=3))
                samples.add("`raydbg ls` from the laptop", "nothing paused", "ms", empty)
                site.sbatch(script, "python", file).says("Attach with", 4)
                for turn in ("first", "later"):
                    samples.add(LS.format(nodes), f"{who}, {turn}", "ms", milliseconds(ls))
                with contextlib.redirect_stdout(None):
                    site.reset()


def in_pods(samples):
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Pods(Path(folder), 18)) as pods:
        (pods.work / "job.py").write_text(RANK)
        jobs = {2: ["p1", "p2"], 16: [f"p{number}" for number in range(3, 19)]}
        for size, names in jobs.items():
            for rank, name in enumerate(names):
                launch = {"RANK": rank, "WORLD_SIZE": size, "MASTER_ADDR": names[0], "MASTER_PORT": 29500}
                started = pods.start(name, "python", "job.py", **launch)
                eventually(lambda started=started: "up" in started.output)
            pods.declare(names, job=f"of-{size}")

        def why(size):
            assert f"{size} of {size} processes made progress" in pods.laptop.cli(
                "why", "--pods", f"job-name=of-{size}"
            )

        for size in [*jobs] * ROUNDS:
            samples.add("`raydbg why --pods`, with its sample of 3 s", f"{size} pods", "ms", milliseconds(why, size))


def run():
    for part in (on_slurm, in_pods):
        samples = Samples()
        part(samples)
        samples.record()
