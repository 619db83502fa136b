"""What the resting thread costs a training job, and how often a job that is killed for its memory leaves its holder."""

import contextlib
import json
import statistics
import sys
import tempfile
from pathlib import Path

from tests.support import hangs
from tests.support.site import Site
from tests.support.world import HOOK

from .measure import Samples, new_world, number_after, record

ROUNDS, SECONDS, KILLS = 7, 10, 20
# The job's other thread is what lets the resting thread start. The CPU time is that of all threads but those two.
TRAINING = """
    other = threading.Thread(target=time.sleep, args=(3600,), daemon=True)
    other.start()
    import torch
    torch.set_num_threads(1)
    model = torch.nn.Sequential(*[torch.nn.Linear(64, 64) for _ in range(20)])
    def train(seconds):
        steps, began = 0, time.monotonic()
        while time.monotonic() < began + seconds:
            model(torch.ones(16, 64)).sum().backward()
            steps += 1
        return (time.monotonic() - began) / steps
    train(float(sys.argv[1]))
    before = time.process_time() - time.thread_time()
    step = train(float(sys.argv[2]))
    say(f"step {step} cpu {time.process_time() - time.thread_time() - before}")
"""
LEAK = """
    import numpy
    episodes, began = [], time.monotonic()
    while True:
        episodes.append(numpy.ones(1_250_000))
        time.sleep(max(0, began + len(episodes) / 10 - time.monotonic()))
"""
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def steps():
    """Two jobs run side by side, so that a slow spell of the machine hits both."""
    samples = Samples()
    with new_world() as world:
        script = hangs.write(world, TRAINING)
        for number in range(ROUNDS):
            turns = [("hook off", {}), ("hook on", HOOK)][:: 1 if number % 2 else -1]
            jobs = {who: world.start(sys.executable, script, 2, SECONDS, env=ONE_THREAD | env) for who, env in turns}
            step = {who: number_after("step", job.finish()) for who, job in jobs.items()}
            samples.add("Resting thread: a training step", "over the hook off", "x", step["hook on"] / step["hook off"])
            for who, job in jobs.items():
                samples.add("Resting thread: CPU", who, "% of a core", 100 * number_after("cpu", job.output) / SECONDS)
    samples.record()


def on_slurm(site):
    """There the thread also asks squeue, looks for the end's claim, and adds up the step's processes."""
    script = hangs.write(site.login, TRAINING, name="training.py")
    job = site.sbatch(
        "--time=60", "--mem=4000", "--wrap", f"srun {sys.executable} {script} 15 70", env=ONE_THREAD | HOOK
    )
    record("Resting thread: CPU", "hook on, in Slurm", [100 * number_after("cpu", job.finish()) / 70], "% of a core")


def kills(site):
    script = hangs.write(site.login, LEAK)
    named, sizes = [], []
    for number in range(KILLS):
        options = f"--mem={700 + 37 * number}", "--wrap", f"srun {sys.executable} {script}"
        job = site.sbatch(*options, env={**HOOK, "RAYDBG_WATCH": "1"})
        assert "exceeded memory limit" in job.finish("FAILED")
        named.append("`episodes` holds" in site.laptop.cli("why", f"job={job.id}", "--ssh", "login"))
        sizes += [saved["bytes"] / 1e3 for saved in json.loads(site.login.cli("snapshots", "--json", f"job={job.id}"))]
    record("Killed at 100 MB/s: the holder is named", "raydbg", [KILLS * statistics.fmean(named)], f"of {KILLS}")
    record("Killed at 100 MB/s: the snapshot", "raydbg", sizes, "kB")


def run():
    steps()
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Site(Path(folder), with_accounting=True)) as site:
        on_slurm(site)
        kills(site)
