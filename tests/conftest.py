import contextlib
import importlib.util
import signal

import psutil
import pytest

from tests.support.cluster import Cluster
from tests.support.scripted_pause import ScriptedPause
from tests.support.world import World, eventually, need

# A shell starts background jobs with SIGINT ignored, and children inherit that. Ctrl-C and ray.cancel need it.
signal.signal(signal.SIGINT, signal.default_int_handler)
if not hasattr(psutil.Process, "net_connections"):  # The oldest psutil that raydbg works with has another name for it.
    psutil.Process.net_connections = psutil.Process.connections

_NEEDED_BY_MARK = {"ray": "Ray: pip install '.[test-ray]'", "torch": "PyTorch: pip install torch"}


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """A test's marks alone say which libraries it needs. This runs before any of its fixtures."""
    for library, how_to_get_it in _NEEDED_BY_MARK.items():
        if item.get_closest_marker(library):
            need(importlib.util.find_spec(library), how_to_get_it)


@contextlib.contextmanager
def without_faults(request, world):
    """A fault of ours that the hook has contained fails the test, unless the test is marked as provoking one."""
    if not request.node.get_closest_marker("provokes_faults"):
        world.env["RAYDBG_DEBUG"] = "1"
    yield
    if not request.node.get_closest_marker("provokes_faults"):
        assert not world.fault_tracebacks(), world.fault_tracebacks()[0]


@pytest.fixture
def world(request, tmp_path, monkeypatch):
    with contextlib.closing(World(tmp_path)) as made, without_faults(request, made):
        monkeypatch.setenv("RAYDBG_HOME", str(made.home))
        monkeypatch.setenv("HOME", made.env["HOME"])  # Node agents leave the processes of other homes alone.
        monkeypatch.delenv("RAYDBG_ADDRESS", raising=False)
        yield made


@pytest.fixture
def broker(world):
    return world.broker()


@pytest.fixture
def pause():
    scripted = ScriptedPause()
    with scripted.client:
        yield scripted


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """One node with eight CPUs, started with none of raydbg's settings."""
    with contextlib.closing(World(tmp_path_factory.mktemp("cluster"))) as world:
        yield Cluster(world, "--num-cpus=8", "--include-dashboard=false")


@pytest.fixture
def on_ray(request, cluster, tmp_path, monkeypatch):
    with cluster.user(tmp_path) as world, without_faults(request, world):
        monkeypatch.setenv("RAYDBG_HOME", str(cluster.world.home))
        monkeypatch.setenv("HOME", world.env["HOME"])
        monkeypatch.delenv("RAYDBG_ADDRESS", raising=False)
        yield world
    with cluster.user(tmp_path) as world:
        client = world.client()
        eventually(lambda: not client.scan() or not client.ls(running=True), "the last test's pauses to go")
