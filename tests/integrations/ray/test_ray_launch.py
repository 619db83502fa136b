"""Every way to launch a Ray job, on a cluster of two nodes that share no home folder."""

import contextlib
import json
import sys

import psutil
import pytest

from raydbg.protocol.address import parse_address
from tests.support.cluster import Cluster, scratch_for_ray
from tests.support.world import HOOK, ROOT, World, eventually, free_port, has_ended

pytestmark = pytest.mark.ray
DASHBOARD = free_port()

JOB = """
    import os, ray
    ray.init({init})
    @ray.remote({task})
    def work(value):
        breakpoint()
        return value, os.environ.get("MINE")
    print("result", ray.get(work.remote(1)))
"""
FAR = "resources={'far': 1}"
ENV = {"env_vars": {**HOOK, "MINE": "kept"}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with contextlib.closing(World(tmp_path_factory.mktemp("cluster"))) as world:
        made = Cluster(world, "--num-cpus=0", f"--dashboard-port={DASHBOARD}")
        for name, variables in (("far", {}), ("hooked", HOOK)):
            home = {"RAYDBG_HOME": str(world.folder / name)}
            made.add_node(name, {**home, **variables})
        yield made


def change_and_finish(world, job, mine=None):
    (entry,) = world.ls(wait=1)
    assert (entry["name"], entry["line"]) == ("work", 5)
    world.attach("work", "value = 42", "c")
    assert f"result (42, {mine!r})" in job.finish()
    return entry


def test_the_broker_starts_on_the_head_with_every_cpu_held_and_ray_restarts_it(on_ray, cluster):
    file = on_ray.write("""
        import ray
        ray.init(runtime_env={"env_vars": {"PYTHONBREAKPOINT": "raydbg.set_trace"}})
        from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy
        group = ray.util.placement_group([{"CPU": 1}] * 2)
        capturing = PlacementGroupSchedulingStrategy(group, placement_group_capture_child_tasks=True)
        @ray.remote(scheduling_strategy=capturing)
        def work():
            breakpoint()
        ray.get([work.remote(), work.remote()])
    """)
    job = on_ray.start(sys.executable, file)
    entries = on_ray.ls(wait=2)
    assert len({entry["labels"]["ray.node_id"] for entry in entries}) == 2
    (first,) = json.loads(on_ray.cli("broker", "list", "--json"))
    assert cluster.world.processes[0].pid in [parent.pid for parent in psutil.Process(first["pid"]).parents()]
    psutil.Process(first["pid"]).kill()
    assert {entry["id"] for entry in on_ray.ls(wait=2)} == {entry["id"] for entry in entries}
    on_ray.cli("continue", "all")
    job.finish()
    (second,) = json.loads(on_ray.cli("broker", "list", "--json"))
    assert (second["kind"], second["pid"] != first["pid"]) == ("ray", True)
    on_ray.cli("broker", "stop")
    eventually(lambda: not psutil.pid_exists(second["pid"]))


def test_a_driver_that_joins_keeps_its_own_runtime_env(on_ray):
    job = on_ray.job(JOB.format(init="runtime_env={'env_vars': {'MINE': 'kept'}}", task=FAR))
    change_and_finish(on_ray, job, "kept")


@pytest.mark.parametrize(
    ("init", "task", "mine"),
    [
        (f"runtime_env={ENV}", FAR, "kept"),
        ("", f"{FAR}, runtime_env={ENV}", "kept"),
        ("", "resources={'hooked': 1}", None),
        ("runtime_env={'worker_process_setup_hook': 'raydbg.install'}", FAR, None),
    ],
    ids=["job env_vars", "task env_vars", "before ray start", "setup hook"],
)
def test_a_driver_without_the_hook(on_ray, init, task, mine):
    change_and_finish(on_ray, on_ray.start(sys.executable, on_ray.write(JOB.format(init=init, task=task))), mine)


def test_ray_job_submit(on_ray):
    file = on_ray.write(JOB.format(init="", task=FAR))
    url = f"http://127.0.0.1:{DASHBOARD}"
    options = ["--submission-id", "nightly-7", "--runtime-env-json", json.dumps(ENV)]
    job = on_ray.start("ray", "job", "submit", *options, "--", sys.executable, file, env={"RAY_ADDRESS": url})
    assert on_ray.ls("job=nightly-7", wait=1)[0]["labels"]["ray.submission_id"] == "nightly-7"
    change_and_finish(on_ray, job, "kept")


def test_a_worker_keeps_its_jobs_config_though_the_hook_looks_at_it_early(on_ray):
    source = """
        import ray
        ray.init(job_config=ray.job_config.JobConfig(metadata={"mine": "kept"}))
        read = ray.remote(lambda: dict(ray._private.worker.global_worker.core_worker.get_job_config().metadata))
        print(ray.get(read.remote()))
    """
    assert "{'mine': 'kept'}" in on_ray.job(source, RAYDBG_WATCH="1").finish()


def test_ray_client(on_ray, cluster):
    init = f"'ray://127.0.0.1:{cluster.client_port}', runtime_env={{'env_vars': {{'MINE': 'kept'}}}}"
    change_and_finish(on_ray, on_ray.job(JOB.format(init=init, task=FAR)), "kept")


def test_raydbg_run_reaches_other_nodes_and_shows_ray_no_token(on_ray):
    terminal = on_ray.terminal("raydbg", "run", sys.executable, on_ray.write(JOB.format(init="", task=FAR)))
    terminal.enter("p 'raydbg://' in str(ray.get_runtime_context().runtime_env), 'seen'")
    terminal.shows("(False, 'seen')")
    terminal.enter("value = 42")
    terminal.enter("c")
    assert "result (42, None)" in terminal.finish()


def test_the_demo_starts_a_cluster_of_its_own(world):
    scratch_for_ray(world)
    demo = ROOT / "examples" / "demo.py"
    terminal = world.terminal("raydbg", "run", sys.executable, demo)
    terminal.enter("batch = [1.0, 3.0]")
    family = psutil.Process(terminal.child.pid).children(recursive=True)
    terminal.enter("c")
    assert "means: [2.0, 2.0, 5.0]" in terminal.finish()
    eventually(lambda: all(map(has_ended, family)))


def test_doctor_probes_every_node(on_ray):
    on_ray.broker()
    report = on_ray.cli("doctor")
    assert "3 of 3 Ray nodes reach the broker" in report
    assert report.count(" ms\n") == 3


def test_a_broker_that_starts_by_itself_dials_the_drivers_uplink(on_ray):
    if json.loads(on_ray.cli("broker", "list", "--json")):
        on_ray.cli("broker", "stop", "--all")
    laptop = {"RAYDBG_HOME": str(on_ray.folder / "laptop")}
    on_ray.broker(env=laptop)
    uplink = on_ray.cli("broker", "address", "--role", "uplink", env=laptop).strip()
    job = on_ray.job(JOB.format(init="", task=FAR), RAYDBG_UPLINK=uplink)
    on_ray.cli("attach", "-c", "value = 42", "-c", "c", env=laptop)
    assert "result (42, None)" in job.finish()
    source = """
        import ray
        from ray.experimental import internal_kv as kv
        ray.init()
        for key in kv._internal_kv_list(b"", namespace=b"raydbg"):
            print(key, kv._internal_kv_get(key, namespace=b"raydbg"))
    """
    stored = on_ray.start(sys.executable, on_ray.write(source, "stored.py")).finish()
    assert ("uplink:" in stored, parse_address(uplink).token in stored) == (True, False)


def test_a_snapshot_reaches_the_head_from_a_node_with_another_home(on_ray, cluster):
    source = """
        import ray
        @ray.remote(resources={"hooked": 1})
        class Divider:
            def __init__(self, by):
                1 / by
        ray.get(Divider.remote(0).__ray_ready__.remote())
    """
    on_ray.start(sys.executable, on_ray.write(source)).finish(1)
    (there,) = (cluster.world.folder / "hooked/snapshots").iterdir()
    assert (cluster.world.home / "snapshots" / there.name).read_bytes() == there.read_bytes()
    assert on_ray.script("open", "-c", "p by").endswith("\n0\n")
