"""A laptop, a head node and a job are rarely upgraded together, so every mix of releases must work."""

import contextlib
import itertools
import json
import pickle
import re
import sys

import psutil
import pytest

from tests.support import loops, released
from tests.support.cluster import Cluster
from tests.support.editor import Editor
from tests.support.world import World, free_port

RELEASES = ("released", "today")
IS_RELEASED = "p '/released/' in __import__('raydbg').__file__"


@pytest.fixture(scope="module")
def under(tmp_path_factory):
    """The variables that choose each release."""
    return {"released": released.build(tmp_path_factory.mktemp("release")), "today": {"PYTHONPATH": ""}}


@pytest.mark.parametrize(
    ("job", "broker", "client"), [mix for mix in itertools.product(RELEASES, repeat=3) if len(set(mix)) > 1]
)
def test_a_job_a_broker_and_a_client(world, under, job, broker, client):
    world.broker(env=under[broker])
    source = (
        "def work(total):\n    breakpoint()\n    total += 1\n    total += 1\n    return total\nprint('got', work(1))"
    )
    process, laptop = world.job(source, **under[job]), under[client]
    (entry,) = world.ls(wait=1, env=laptop)
    assert (entry["function"], entry["line"]) == ("work", 2)
    assert world.cli("eval", "all", "total * 7", env=laptop).split()[0] == "7"
    assert "work  job.py:2" in world.cli("stacks", env=laptop)
    said = world.attach("all", IS_RELEASED, "tbreak 4", "c", "total = 40", "save [total] saved", env=laptop)
    assert f"\n{job == 'released'}\n" in said
    assert pickle.loads((world.folder / "saved").read_bytes()) == [40]
    port = free_port()
    world.start("raydbg", "dap", "--port", port, env=laptop).says("Editors can attach")
    with contextlib.closing(Editor.at(port)) as editor:
        editor.attach(breakpoints={world.folder / "job.py": [{"line": 5}]}, filters=["uncaught"])
        assert (editor.verdicts, editor.stop(), editor.step("continue")) == ([[True]], ("work", 4), ("work", 5))
        editor.ask("disconnect")
    assert "got 41" in process.finish()


ON_RAY = """
    import ray
    from raydbg import set_trace  # The task below is pickled with a reference to it.
    @ray.remote(resources={{"{head}": 0.1}}, num_cpus=0)
    class Callee:
        def double(self, value):
            return value * 2
    @ray.remote(resources={{"{other}": 0.1}}, num_cpus=0)
    def caller(callee):
        set_trace()
        return ray.get(callee.double.remote(1))
    print("got", ray.get(caller.remote(Callee.remote())))
"""


@pytest.mark.ray
@pytest.mark.exhaustive
@pytest.mark.parametrize(("head", "other"), [RELEASES, RELEASES[::-1]])
def test_a_ray_cluster_whose_nodes_differ(tmp_path, under, head, other):
    """The task that starts the broker has another release than the head, the driver and the actor that it calls."""
    with contextlib.closing(World(tmp_path)) as world:
        resources = f"--resources={json.dumps({head: 1})}"
        cluster = Cluster(world, "--num-cpus=0", "--include-dashboard=false", resources, env=under[head])
        cluster.add_node(other, under[other])
        job = world.job(ON_RAY.format(head=head, other=other), **under[head])
        world.ls(wait=1)
        (broker,) = json.loads(world.cli("broker", "list", "--json"))
        assert psutil.Process(broker["pid"]).environ()["PYTHONPATH"] == under[head]["PYTHONPATH"]
        assert "2 of 2 Ray nodes reach the broker" in world.cli("doctor", env=under[head])
        said = world.attach("caller", IS_RELEASED, "remote", IS_RELEASED, "value = 21", "c", env=under[other])
        assert re.findall(r"^(True|False)$", said, re.MULTILINE) == [str(other == "released"), str(head == "released")]
        assert "got 42" in job.finish()


@pytest.mark.parametrize(("writer", "reader"), [RELEASES, RELEASES[::-1]])
def test_our_functions_pickled_by_one_release_load_in_the_other(world, under, writer, reader):
    functions = "(raydbg.set_trace, raydbg.post_mortem, raydbg.install)"
    world.run(
        sys.executable, "-c", f"import pickle, raydbg; pickle.dump({functions}, open('f', 'wb'))", env=under[writer]
    )
    load = f"import pickle, raydbg; print(pickle.load(open('f', 'rb')) == {functions})"
    assert world.run(sys.executable, "-c", load, env=under[reader]).stdout == "True\n"


@pytest.mark.parametrize("old", ["job", "broker"])
def test_a_release_with_no_job_wide_breakpoints_is_named(world, under, old):
    world.broker(env=under["released" if old == "broker" else "today"])
    job = loops.start(world, loops.ONE_LOOP, RAYDBG_WATCH="1", **under["released" if old == "job" else "today"])
    world.ls("--running", wait=1)
    said = world.error("break", loops.at(world, "total += step"))
    assert (
        "is a release with no such breakpoints; upgrade raydbg " + ("in the job" if old == "job" else "there") in said
    )
    assert loops.finish(world, job) == "up\nmain is right\n"


def test_a_released_far_end_or_job_refuses_snapshots_and_says_which_side_to_upgrade(world, under, broker):
    route = ("--via", f"env PYTHONPATH={under['released']['PYTHONPATH']}")
    assert "upgrade raydbg there" in world.error("snapshots", *route)
    assert world.cli("ls", *route).startswith("No paused tasks")
    job = world.job("breakpoint()", **under["released"])
    world.ls(wait=1)
    assert "upgrade raydbg" in world.run("raydbg", "snapshot", f"pid={job.pid}", status=1).stdout
