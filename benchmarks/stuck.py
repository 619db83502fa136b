"""Looking into jobs that nobody prepared, and what a resting hook costs a training step. It needs root, for Slurm."""

import contextlib
import sys
import tempfile
from pathlib import Path

from tests.support import hangs
from tests.support.cluster import Cluster
from tests.support.site import Site
from tests.support.world import BIN, HOOK, free_port

from .measure import Samples, milliseconds, new_world

ROUNDS = 7
RANKS = """
    first = 16 * int(os.environ["SLURM_PROCID"])
    for rank in range(first, first + 16):
        if os.fork() == 0:
            os.environ["RANK"] = str(rank)
            say("up")
            if rank == 19:
                hold_the_gil()
            else:
                read_the_gate()
            os._exit(0)
    os.wait()
"""
# What people type. The site's hosts share their process table, so each node picks its own.
ON_A_NODE = """
    for pid in $(pgrep -f 'python.*job[.]py'); do
        if grep -qz SLURMD_NODENAME=$SLURMD_NODENAME /proc/$pid/environ; then py-spy dump --pid $pid; fi
    done
"""
ACTORS = """
    import ray
    class Rank:
        def run(self):
            say("up")
            read_the_gate()
    ray.get([ray.remote(Rank).remote().run.remote() for _ in range(8)])
"""
TRAINING = """
    import os, time, torch, torch.distributed as dist
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    layer = torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.TransformerEncoder(layer, 2))
    optimizer, batch = torch.optim.SGD(model.parameters(), 1e-4), torch.ones(8, 16, 64)
    def train(steps):
        for _ in range(steps):
            model(batch).sum().backward()
            optimizer.step()
    def waiting_threads_seconds():
        import glob
        own = [task for task in glob.glob("/proc/self/task/*") if open(f"{task}/comm").read().startswith("raydbg")]
        return sum(int(open(f"{task}/schedstat").read().split()[0]) for task in own) / 1e9
    train(50)
    began, before = time.perf_counter(), waiting_threads_seconds()
    train(1000)
    took = time.perf_counter() - began
    if dist.get_rank() == 0:
        print("result", took, (waiting_threads_seconds() - before) / took * 100, flush=True)
    dist.barrier()
    os._exit(0)  # gloo aborts now and then as Python ends, with no hook too.
"""


def on_slurm(samples):
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Site(Path(folder))) as site:
        file = hangs.write(site.login, RANKS)
        job = site.sbatch("--nodes=2", "--ntasks-per-node=1", "--wrap", f"srun {sys.executable} {file}")
        hangs.is_up(job, times=32)
        site.laptop.cli("connect", "--ssh", "login")
        script = site.login.write(ON_A_NODE, "dump.sh")
        step = f"srun --jobid={job.id} --overlap --mem=0"
        shared = ("-o", "ControlMaster=auto", "-o", "ControlPath=/run/tmp/by-hand", "-o", "ControlPersist=1h")

        def by_hand(command):
            assert site.laptop.run("ssh", *shared, "login", command).stdout.count("Process ") == 34

        def ours():
            assert "<- rank 19" in site.laptop.cli("stacks")

        ways = {
            "raydbg stacks": ours,
            "py-spy, node after node": lambda: by_hand(f"for n in n1 n2; do {step} -N1 -n1 -w $n sh {script}; done"),
            "py-spy, on both nodes at once": lambda: by_hand(f"{step} -N2 -n2 sh {script}"),
        }
        for round_number in range(ROUNDS + 1):  # The first round logs in.
            for who, way in ways.items():
                took = milliseconds(way)
                if round_number:
                    samples.add("Stacks of 32 unprepared ranks on two nodes, from the laptop", who, "ms", took)


def on_ray(samples):
    with new_world() as world:
        Cluster(world, "--num-cpus=8", "--include-dashboard=false")
        hangs.is_up(world.start(sys.executable, hangs.write(world, ACTORS)), times=8)
        sudo = world.write('#!/bin/sh\nexec "$@"', "bin/sudo")  # `ray stack` calls it, even as root.
        sudo.chmod(0o755)
        path = {"PATH": f"{sudo.parent}:{world.env['PATH']}"}

        def look(*command):
            assert "read_the_gate" in world.run(*command, env=path).stdout

        for _ in range(3):
            for command in (("raydbg", "stacks"), ("ray", "stack")):
                samples.add(
                    "Stacks of 8 unprepared actors on one node", " ".join(command), "ms", milliseconds(look, *command)
                )


def on_simulated_slurm(world, ranks):
    """The variables under which a command finds job 7, with that many ranks."""
    for program in ("squeue", "scontrol", "srun"):
        stand_in = f'#!/bin/sh\nexec {BIN}/python -m benchmarks.simulated_slurm {program} {ranks} "$@"'
        world.write(stand_in, f"bin/{program}").chmod(0o755)
    return {"PATH": f"{world.folder}/bin:{world.env['PATH']}", "PYTHONPATH": str(Path(__file__).parent.parent)}


def simulated(samples):
    for count in (1000, 10_000):
        with new_world() as world:
            variables = on_simulated_slurm(world, count)

            def look(world=world, variables=variables, count=count):
                assert f"<- ranks 0-18,20-{count - 1}" in world.cli("stacks", "job=7", "--via", "env", env=variables)

            for _ in range(ROUNDS):
                samples.add("`raydbg stacks`, simulated node agents", f"{count} ranks", "ms", milliseconds(look))


def resting(samples):
    with new_world() as world:
        file = world.write(TRAINING)

        def train(variables):
            meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "GLOO_SOCKET_IFNAME": "lo"}
            ranks = [{**meeting, **variables, "RANK": str(rank), "WORLD_SIZE": "2"} for rank in range(2)]
            jobs = [world.start(sys.executable, file, env=of_rank) for of_rank in ranks]
            said = "".join(job.finish() for job in jobs)
            return [float(word) for word in said.partition("result")[2].split()[:2]]

        for _ in range(5):
            (off, _), (on, share) = train({}), train(HOOK)
            samples.add("A gloo training step", "hook off", "ms", off)
            samples.add("A gloo training step", "hook on over hook off", "x", on / off)
            samples.add("A gloo training step", "the waiting thread's share of a core", "%", share)


def run():
    for part in (on_slurm, on_ray, simulated, resting):
        samples = Samples()
        part(samples)
        samples.record()
