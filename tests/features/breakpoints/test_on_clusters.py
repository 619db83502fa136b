"""Breakpoints and logpoints in real training jobs on Slurm and Ray, set from the laptop with no broker started."""

# ruff: noqa: F811

import json
import re
import shlex
import sys

import pytest

from tests.support import hangs
from tests.support.loops import at
from tests.support.site import built_site, site, two_hosts  # noqa: F401
from tests.support.world import HOOK, ROOT, eventually, line_of

pytestmark = [pytest.mark.site, pytest.mark.torch]

TRAIN = """
    import ray, torch, torch.distributed as dist
    from ray import train
    from ray.train.torch import TorchTrainer
    def tick():
        beats = 0
        while not is_free():
            beats += 1
            time.sleep(0.02)
    def train_loop(config):
        os.chdir(config["folder"])
        side = threading.Thread(target=tick)
        side.start()
        rank, total, step, stop = train.get_context().get_world_rank(), 0, 0, torch.zeros(1)
        with open("said", "a") as file:
            print("up", file=file)
        while not stop:
            part = torch.tensor([step + rank])
            dist.all_reduce(part)
            total += part.item()
            step += 1
            time.sleep(0.02)
            stop += is_free()
            dist.all_reduce(stop)
        side.join()
        assert total == step * step
    ray.init("auto")
    scaling = train.ScalingConfig(num_workers=2, placement_strategy="STRICT_SPREAD")
    run = train.RunConfig(storage_path=os.path.abspath("results"))
    TorchTrainer(train_loop, train_loop_config={"folder": os.getcwd()}, scaling_config=scaling, run_config=run).fit()
    say("trained")
"""


def logged(laptop, *arguments):
    return [json.loads(line) for line in laptop.cli("log", *arguments, "--json").splitlines()]


def test_the_example_on_two_nodes_of_slurm(site):
    example = ROOT / "examples/loss_spike.py"
    log, stop = (
        shlex.split(command, comments=True)[1:] for command in re.findall("raydbg [lb].*", example.read_text())
    )
    assert log[1] == f"loss_spike.py:{line_of(example, 'optimizer.step()')}"
    site.close_compute_nodes()
    site.laptop.cli("connect", "--ssh", "login")
    ranks = f"srun sh -c 'RANK=$SLURM_PROCID exec {sys.executable} {example}'"
    variables = {**HOOK, "MASTER_ADDR": "n1", "MASTER_PORT": "29500", "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lan"}
    job = site.sbatch("--nodes=2", "--ntasks-per-node=1", "--wrap", ranks, env=variables)
    hangs.is_up(job, "is training", 2)

    spikes = logged(site.laptop, *log[1:], "--on", "rank=1", "--hits", "2")
    assert [(spike["ranks"], int(spike["text"].split()[1]) % 25) for spike in spikes] == [([1], 0)] * 2
    assert re.search(r"rank 1: set at .*\n +\d+ \| return self.linear\(x\)", site.laptop.cli(*stop))
    (pause,) = site.laptop.ls(wait=1)
    assert (pause["rank"], pause["host"], pause["function"]) == (1, "n2", "forward")
    assert "-9999.0" in site.laptop.attach("rank=1", "p x.min().item()", "c")
    site.laptop.cli("clear", "all")
    eventually(lambda: not list(site.login.home.glob("armed/*/*")))
    (site.login.folder / "stop").touch()
    output = job.finish()
    assert len(set(re.findall(r"ended at step (\d+)", output))) == 1
    assert (output.count("ended at step"), "the job goes on" in output) == (2, False)


@pytest.mark.ray
@pytest.mark.exhaustive
def test_a_ray_train_job_on_two_nodes(two_hosts):
    login, laptop = two_hosts.login, two_hosts.laptop
    job = login.start(sys.executable, hangs.write(login, TRAIN), env={**HOOK, "RAY_TRAIN_V2_ENABLED": "1"})
    hangs.is_up(hangs.Log(login.folder / "said"), times=2)
    in_the_loop, in_the_background = at(login, "total += "), at(login, "beats += 1")

    lines = logged(laptop, in_the_loop, "{step} {part.item()}", "--if", "step % 10 == 0", "--hits", "3")
    assert {process["host"] for line in lines for process in line["processes"]} == {"login", "n1"}
    assert (sum(len(line["ranks"]) for line in lines), [0, 1] in [line["ranks"] for line in lines]) == (6, True)
    assert all(int(part) == 2 * int(step) + 1 for step, part in (line["text"].split() for line in lines))
    assert logged(laptop, in_the_background, "{beats > 0}", "--on", "rank=1", "--hits", "1")[0]["text"] == "True"

    assert "ranks 0-1" in laptop.cli("break", in_the_loop, "--if", "step % 50 == 0 and rank == 1")
    assert [(entry["rank"], entry["function"]) for entry in laptop.ls(wait=1)] == [(1, "train_loop")]
    assert "True\n" in laptop.attach("rank=1", "p total == step * step", "c")
    laptop.cli("break", in_the_background, "--on", "rank=0-1")
    assert [entry["function"] for entry in laptop.ls(wait=2)] == ["tick"] * 2
    assert laptop.cli("clear", "all").count("is cleared") == 2
    laptop.cli("continue", "all")
    hangs.release(login)
    output = job.finish()
    assert ("trained" in output, "the job goes on" in output) == (True, False)
