"""Real Ray clusters. Starting one takes seconds, so a module shares one."""

import contextlib
import os
import shutil
import sys
import tempfile

from .world import World, free_port

# While Ray is kept to loopback, `ray start` refuses to add a node. This is how its own test cluster does it.
_NODE = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
options = RayParams(
    gcs_address=sys.argv[1], node_ip_address="127.0.0.1", num_cpus=1, resources={sys.argv[2]: 1},
    object_store_memory=200_000_000, min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=0,
)
node = Node(options, head=False)
print("joined")
signal.pause()
"""


def scratch_for_ray(world):
    """Ray puts sockets in its folder, and a socket's path must be short."""
    folder = tempfile.mkdtemp(prefix="ray", dir="/tmp")
    world.cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
    world.env.update(RAY_TMPDIR=folder, RAY_AUTH_TOKEN=os.urandom(32).hex(), RAY_DEDUP_LOGS="0")
    world.env.update(RAY_memory_monitor_refresh_ms="0", RAY_TRAIN_V2_ENABLED="1")
    # Ray's client proxy forks while its gRPC threads run, and gRPC's fork handlers can then crash the child.
    world.env["GRPC_ENABLE_FORK_SUPPORT"] = "0"


class Cluster:
    def __init__(self, world, *options, env=None):
        scratch_for_ray(world)
        self.world = world
        self.client_port = free_port()
        self.address = f"127.0.0.1:{free_port()}"
        ports = [f"--port={self.address.split(':')[1]}", f"--dashboard-agent-listen-port={free_port()}"]
        ports += ["--min-worker-port=0", "--max-worker-port=0", f"--ray-client-server-port={self.client_port}"]
        common = ["--head", "--block", "--node-ip-address=127.0.0.1", "--object-store-memory=200000000"]
        world.start("ray", "start", *common, *ports, *options, env=env).says("Ray runtime started")
        world.env["RAY_ADDRESS"] = self.address

    def add_node(self, resource, env):
        self.world.start(sys.executable, "-c", _NODE, self.address, resource, env=env).says("joined")

    @contextlib.contextmanager
    def user(self, folder):
        """A test's own folder and processes, on this cluster and with its RAYDBG_HOME."""
        world = World(folder)
        world.env.update(self.world.env)
        with contextlib.closing(world):
            yield world
