"""Jobs on Slurm and Ray that are mended from the laptop."""

# ruff: noqa: F811

import re
import sys

import pytest

from tests.support import hangs
from tests.support.site import built_site, site  # noqa: F401
from tests.support.world import HOOK, free_port, variant

from . import training
from .support import edit, failures, under_retry


def mend(site, script, old, new):
    site.laptop.ls(wait=1)
    site.laptop.write(script.read_text().replace(old, new), "job.py")
    return site.laptop.cli("reload", "job.py") + site.laptop.cli("retry", "all")


def has_equal_weights(job, ranks):
    digests = re.findall(r"weights (\w+)", job.finish())
    return len(digests) == 2 * ranks and len(set(digests)) == 1


@pytest.mark.site
@pytest.mark.torch
@pytest.mark.parametrize("kind", ["ddp", variant("fsdp")])
def test_ranks_on_two_nodes_survive_a_typo(site, kind):
    site.laptop.cli("connect", "--ssh", "login")
    script = hangs.write(site.login, training.DIGEST, training.RANKS, training.TYPO)
    task = f"RANK=$SLURM_PROCID WORLD_SIZE=2 exec {sys.executable} -m raydbg.retry {script} {kind}"
    variables = {"MASTER_ADDR": "n1", "MASTER_PORT": str(free_port())}
    job = site.sbatch("--nodes=2", "--wrap", f"srun sh -c '{task}'", env=variables)
    said = mend(site, script, "itme", "item")
    assert "in 2 processes" in said and "Calling report() again" in said
    assert has_equal_weights(job, 2)


@pytest.mark.site
@pytest.mark.torch
def test_a_trainer_survives_a_typo_in_a_callback(site):
    site.laptop.cli("connect", "--ssh", "login")
    script = hangs.write(site.login, training.DIGEST, training.TRAINER)
    job = site.sbatch("--wrap", f"{sys.executable} -m raydbg.retry {script}")
    job.says("raised AttributeError")
    assert "Saved model, optimizer, lr_scheduler in" in site.laptop.cli("checkpoint", "all", "saved")
    assert "Calling on_step_end() again" in mend(site, script, "stpe", "step")
    assert has_equal_weights(job, 1)


ACTOR = """
    import random, ray
    @ray.remote
    class Learner:
        def __init__(self):
            self.random, self.weight = random.Random(0), 0.0
        def report(self):
            return self.wieght
        KIND def step(self, reports):
            self.weight += self.random.random()
            return self.report() if reports else self.weight
    ray.init(OPTIONS)
    for reports in (False, True):
        learner = Learner.remote()
        say(f"weights {[ray.get(learner.step.remote(reports and step == 2)) for step in range(5)][-1].hex()[4:17]}")
        ray.kill(learner)
"""


@pytest.mark.site
@pytest.mark.ray
def test_an_actor_survives_a_typo(site):
    site.laptop.cli("connect", "--ssh", "login")
    options = "num_cpus=1, include_dashboard=False, object_store_memory=100_000_000"
    script = hangs.write(site.login, ACTOR.replace("KIND ", "").replace("OPTIONS", options))
    job = site.sbatch("--wrap", f"{sys.executable} -m raydbg.retry {script}")
    assert "Calling report() again" in mend(site, script, "wieght", "weight")
    assert has_equal_weights(job, 1)


@pytest.mark.ray
def test_an_async_actor_does_too(on_ray):
    job = under_retry(on_ray, ACTOR.replace("KIND", "async").replace("OPTIONS", ""))
    assert failures(on_ray)[0].function == "report"
    on_ray.cli("reload", edit(on_ray, "job.py", "wieght", "weight"))
    on_ray.cli("retry", "all")
    assert has_equal_weights(job, 1)


@pytest.mark.ray
def test_a_reload_reaches_actors_idle_workers_and_later_ones(on_ray):
    source = """
        import math, ray
        @ray.remote
        def task():
            return "old"
        @ray.remote(num_cpus=0)
        class Actor:
            def word(self):
                return "old"
        def words(actor):
            fresh = task.options(runtime_env={"env_vars": {"WORKER": str(time.time())}})
            return ray.get([actor.word.remote(), task.remote(), fresh.remote(), Actor.remote().word.remote()])
        ray.init()
        actor = Actor.remote()
        for round in range(3):
            say(f"round {round} {words(actor)}")
            while not os.path.exists(f"round-{round}"):
                time.sleep(0.05)
    """
    job = on_ray.start(sys.executable, hangs.write(on_ray, source), env=HOOK)
    job.says(f"round 0 {['old'] * 4}")
    edits = "class Actor:\n", "class Actor:\n    def new(self): return 'new'\n"
    edits += '        return "old"', "        return self.new()", '"old"', "'new'[: math.floor(3.5)]"
    assert "Not applied" not in on_ray.cli("reload", edit(on_ray, "job.py", *edits))
    on_ray.cli("reload", edit(on_ray, "job.py", "'new'", "'odd'"))  # Later workers find the copy's text changed.
    on_ray.cli("reload", "--undo")
    (on_ray.folder / "round-0").touch()
    assert f"round 1 {['new'] * 4}" in job.says("round 1")
    assert "Reload" in on_ray.cli("breakpoints")
    on_ray.cli("reload", "--undo")
    (on_ray.folder / "round-1").touch()
    assert f"round 2 {['old'] * 4}" in job.says("round 2")
    (on_ray.folder / "round-2").touch()
    job.finish()
