"""What Ray does to a paused task, and what it knows of one."""

import contextlib
import json
import re
import sys

import pytest

from tests.support.cluster import Cluster
from tests.support.world import TIMEOUT, World, eventually, free_port

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with contextlib.closing(World(tmp_path_factory.mktemp("cluster"))) as world:
        yield Cluster(world, "--num-cpus=2", f"--dashboard-port={free_port()}")


def test_cancel_and_kill_end_a_pause_and_free_its_cpu_and_ray_shows_who_holds_it(on_ray):
    job = on_ray.job("""
        import os, time, ray
        def until(name):
            while not os.path.exists(name):
                time.sleep(0.01)
        @ray.remote
        def task():
            breakpoint()
        @ray.remote(num_cpus=1)
        class Holder:
            def method(self):
                breakpoint()
        @ray.remote(num_cpus=2)
        def hungry():
            return "fed"
        ref, actor = task.remote(), Holder.remote()
        call = actor.method.remote()
        until("queue")
        last = hungry.remote()
        until("end")
        ray.cancel(ref)
        ray.kill(actor)
        print(ray.get(last))
    """)
    client = on_ray.client()
    entries = client.ls(wait=2, timeout=TIMEOUT)
    (on_ray.folder / "queue").touch()
    query = "from ray.util.state import list_tasks; "
    query += "print(sorted(t.name for t in list_tasks(detail=True) if t.is_debugger_paused))"
    eventually(lambda: "['Holder.method', 'task']" in on_ray.run(sys.executable, "-c", query).stdout)

    def stacks_with_the_queued_task():
        tree = on_ray.cli("stacks")
        return tree if "hungry" in tree else None

    tree = eventually(stacks_with_the_queued_task)
    assert re.search(
        r"Waiting.*\n  task hungry: 2 CPU\n\nHeld by:\n  actor Holder: 1 CPU .*\n  task task: 1 CPU\n", tree
    )
    sessions = [client.attach(entry) for entry in entries]
    (on_ray.folder / "end").touch()
    assert "fed" in job.finish()
    for session in sessions:
        while session.ended is None:
            session.event()
    told = {session.entry.name: session.ended.text for session in sessions}
    assert ("cancelled" in told["task"], "has ended" in told["Holder.method"], client.ls()) == (True, True, [])


def test_a_cap_lets_the_rest_of_a_big_map_through(on_ray):
    job = on_ray.job(
        """
        import ray
        @ray.remote
        def work(number):
            breakpoint()
            return number
        refs = [work.remote(n) for n in range(500)]
        ray.wait(refs, num_returns=499)
        print("all but one")
        print("sum", sum(ray.get(refs)))
    """,
        RAYDBG_MAX_PAUSES="1",
        RAYDBG_WATCH="1",
    )
    job.says("all but one")
    eventually(lambda: [mute["hits"] for mute in json.loads(on_ray.cli("mutes", "--json"))] == [499])
    watched = {(entry["name"], entry["state"]) for entry in on_ray.ls("--running")}
    assert {("job.py", "running"), ("work", "paused")} <= watched
    on_ray.cli("continue", "all")
    assert "sum 124750" in job.finish()


@pytest.mark.exhaustive
def test_a_paused_serve_replica_outlives_its_health_checks(on_ray):
    job = on_ray.job(f"""
        import os
        from ray import serve
        @serve.deployment(health_check_period_s=0.5, health_check_timeout_s=1.5)
        class Model:
            async def check_health(self):
                pass
            async def __call__(self, value):
                breakpoint()
                return value
        serve.start(http_options={{"port": {free_port()}}})
        print("answer", serve.run(Model.bind()).remote(1).result())
        serve.shutdown()
    """)
    on_ray.ls(wait=1)
    on_ray.attach("all", "__import__('time').sleep(10)", "value = 42", "c")
    assert "answer 42" in job.finish()
