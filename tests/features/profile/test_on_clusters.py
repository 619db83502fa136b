"""`raydbg profile` from the laptop into Slurm, and on Ray."""

# ruff: noqa: F811

import re
import sys

import pytest

from tests.support import hangs
from tests.support.site import built_site, site  # noqa: F401
from tests.support.world import HOOK, eventually, free_port, variant

from .support import CASES, check_each, copy_training, profile, results_in

# Each case takes some seconds, so CI plays half of them on Slurm, and the others on Ray.
FIRST_HALF = ["one_node", "workers", "checkpoints", "threads", "pipeline", "even"]
SECOND_HALF = [case for case in CASES if case not in FIRST_HALF]


@pytest.mark.site
@pytest.mark.torch
@pytest.mark.parametrize("cases", [FIRST_HALF, variant(SECOND_HALF)])
def test_planted_slowdowns_and_balanced_jobs_on_slurm_with_no_hook(site, cases):
    def submit():
        command = f"srun {sys.executable} {copy_training(site.login)} {' '.join(cases)}"
        variables = {"MASTER_ADDR": "n1", "MASTER_PORT": "29500", "GLOO_SOCKET_IFNAME": "lan"}
        return site.sbatch("--nodes=2", "--ntasks-per-node=2", "--wrap", command, env=variables)

    site.laptop.cli("connect", "--ssh", "login")
    hangs.hold(site.login, *cases)
    job = submit()
    check_each(cases, job, asker=site.laptop, owner=site.login)
    profiled = results_in(job.finish())
    assert (len(profiled), profiled) == (4 * len(cases), results_in(submit().finish()))


@pytest.mark.ray
@pytest.mark.torch
@pytest.mark.parametrize("cases", [SECOND_HALF, variant(FIRST_HALF)])
def test_planted_slowdowns_and_balanced_jobs_on_ray(on_ray, cases):
    def submit():
        variables = {**HOOK, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "GLOO_SOCKET_IFNAME": "lo"}
        return on_ray.start(sys.executable, copy_training(on_ray), "--ray", *cases, env=variables)

    hangs.hold(on_ray, *cases)
    job = submit()
    check_each(cases, job, asker=on_ray, owner=on_ray)
    profiled = results_in(job.finish())
    assert (len(profiled), profiled) == (4 * len(cases), results_in(submit().finish()))


@pytest.mark.ray
def test_tasks_go_by_their_names_whichever_workers_run_them(on_ray):
    source = """
        import ray
        def parse(seconds):
            time.sleep(seconds)
        @ray.remote
        def preprocess():
            parse(0.4)
        @ray.remote
        def score():
            time.sleep(0.1)
        ray.get([preprocess.remote() for _ in range(3)])
        say("up")
        while not is_free():
            ray.get([preprocess.remote(), preprocess.remote(), score.remote()])
    """
    job = on_ray.job(hangs.write(on_ray, source))
    hangs.is_up(job)
    found = profile(on_ray, seconds=4)
    assert re.search(r"In task preprocess, \d+% of the time goes to parse .*called by preprocess", found["text"])
    assert re.search(r"\ntask preprocess \([12].\d at a time\) .*\ntask score \(0.\d at a time\)", found["text"])
    assert found["suspects"] == []
    hangs.release(on_ray)
    job.finish()


@pytest.mark.ray
def test_the_one_actor_that_its_driver_waits_for(on_ray):
    source = """
        import ray
        def reset_simulator():
            time.sleep(0.2)
        @ray.remote
        class Env:
            def step(self, is_slow):
                time.sleep(0.02)
                if is_slow:
                    reset_simulator()
                return os.getpid()
        envs = [Env.remote() for _ in range(3)]
        while not is_free():
            pids = ray.get([env.step.remote(env is envs[1]) for env in envs])
            say(f"slow {pids[1]}\\nup")
    """
    job = on_ray.job(hangs.write(on_ray, source))
    hangs.is_up(job, times=8)  # Ray's tables lag by a second.
    found = profile(on_ray, seconds=3)
    slow = int(re.search(r"slow (\d+)", job.output)[1])
    assert [suspect["pid"] for suspect in found["suspects"]] == [slow]
    assert re.search(rf"In actor Env \(pid {slow}\), \d+% of the time goes to reset_simulator", found["text"])
    hangs.release(on_ray)
    job.finish()


@pytest.mark.site
def test_a_long_run_shows_progress_and_ctrl_c_gives_what_there_is(site):
    site.laptop.cli("connect", "--ssh", "login")
    script = hangs.write(site.login, "say('up'); wait_for_go()")
    command = f"srun {sys.executable} {script}"
    job = site.sbatch("--nodes=2", "--ntasks-per-node=1", "--wrap", command)
    hangs.is_up(job, times=2)
    terminal = site.laptop.terminal("raydbg", "profile", "--for", "4m", "--output", "so-far.json")
    eventually(lambda: re.search(r"Sampling for 4m: .* \((\d\d+)s\)", terminal.text), lambda: terminal.text)
    terminal.type("\x03")
    text = terminal.finish()
    assert re.search(r"ranks 0-1 .*wait_for_go.*Interrupted after \d+s", text, re.DOTALL)
    assert "wait_for_go" in (site.laptop.folder / "so-far.json").read_text()
    hangs.release(site.login)
    job.finish()
