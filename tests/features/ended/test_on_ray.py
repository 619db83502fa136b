"""Ray's jobs that have ended or wait, and its real memory monitor."""

import json
import sys

import psutil
import pytest

from tests.support import hangs
from tests.support.cluster import Cluster
from tests.support.world import HOOK, eventually, free_port

from .support import follow, saved, says, states, why

pytestmark = pytest.mark.ray
JOB = """
    import os, sys, ray
    @ray.remote
    def parse(row):
        return 1 / row
    @ray.remote
    class Learner:
        def fit(self):
            os.kill(os.getpid(), 9)
    ray.init()
    print("job", ray.get_runtime_context().get_job_id())
    if sys.argv[1] == "task":
        ray.get([parse.remote(0) for _ in range(4)])
    if sys.argv[1] == "actor":
        ray.get(Learner.remote().fit.remote())
    if sys.argv[1] == "driver":
        os.kill(os.getpid(), 9)
"""


def run(world, fault, status):
    job = world.start(sys.executable, world.write(JOB), fault, env=HOOK | {"RAYDBG_NOTIFY": "cat >> alerts"})
    return job.finish(status).partition("job ")[2][:8]


def test_drivers_that_end_in_each_way(on_ray):
    crashed = run(on_ray, "task", 1)
    found = why(on_ray, f"job={crashed}")
    says(found, f"Job {crashed} failed", r"parse, on \S+ failed in parse \(job.py:4\), with ZeroDivisionError")
    assert follow(on_ray, found, "p row").endswith("0\n")
    (alert,) = map(json.loads, (on_ray.folder / "alerts").read_text().splitlines())
    assert (alert["job"], "parse (job.py:4) with ZeroDivisionError" in alert["text"]) == (crashed, True)
    says(why(on_ray, f"job={run(on_ray, 'actor', 1)}"), r"The process of the actor Learner \(pid \d+ on \S+\) died")
    killed = run(on_ray, "driver", -9)
    eventually(lambda: states(on_ray).get(killed) == "failed")
    says(why(on_ray), f"Job {killed} failed", "Its driver died", "No snapshot was kept")
    assert f"job {killed} has ended since the last snapshot" in on_ray.error("open")
    well = run(on_ray, "none", 0)
    assert list(states(on_ray).values()) == ["ended", "failed", "failed", "failed"]
    says(why(on_ray, f"job={well}"), "Ray keeps no exit status")


def test_submitted_jobs(world):
    port = free_port()
    Cluster(world, "--num-cpus=1", f"--dashboard-port={port}")
    submit = "ray", "job", "submit", f"--address=http://127.0.0.1:{port}", "--no-wait"
    eventually(lambda: world.start(*submit, "--submission-id=broken", "--", "false", "token=sesame").wait() == 0)
    world.start(*submit, "--submission-id=greedy", "--entrypoint-num-gpus=4", "--", "true").finish()
    eventually(lambda: states(world) == {"broken": "failed", "greedy": "pending"})
    found = why(world, "job=broken")
    says(found, "Job broken failed", "exit code 1")
    assert "sesame" not in found["text"] + world.cli("jobs", "--ended")
    says(why(world, "job=greedy", verdict="pending"), "waiting for resources")


@pytest.mark.exhaustive
def test_the_memory_monitor(world):
    """Its threshold is for the whole machine, so this needs one on which nothing else grows or shrinks."""
    memory = psutil.virtual_memory()
    threshold = (memory.total - memory.available + 2.5e9) / memory.total
    monitor = {"RAY_memory_monitor_refresh_ms": "250", "RAY_memory_usage_threshold": f"{threshold:.3f}"}
    Cluster(world, "--num-cpus=2", "--include-dashboard=false", env=monitor)
    source = """
        import numpy, ray
        @ray.remote
        class Replay:
            def fill(self, until):
                self.episodes = []
                while not os.path.exists(until):
                    self.episodes.append(numpy.ones(1_250_000))
                    time.sleep(0.1)
        ray.get(Replay.remote().fill.remote(sys.argv[1]))
    """
    spared = world.start(sys.executable, hangs.write(world, source), "go", env=HOOK)
    eventually(lambda: any(snapshot["name"].startswith("Replay") for snapshot in saved(world)))
    hangs.release(world)
    spared.finish()
    assert saved(world) == []
    world.start(sys.executable, hangs.write(world, source), "never", env=HOOK).finish(1)
    eventually(lambda: "memory monitor" in why(world)["text"])
    found = why(world)
    says(found, "ran out of memory", "memory monitor killed the actor Replay", "`self.episodes` holds")
    assert "self.episodes" in follow(world, found, "memory")
