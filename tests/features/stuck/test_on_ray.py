"""From the laptop, into a Ray cluster on two hosts that Slurm knows nothing of."""

# ruff: noqa: F811

import json
import re
import sys

import pytest

from tests.support import hangs
from tests.support.site import ADDRESSES, built_site, two_hosts  # noqa: F401
from tests.support.world import HOOK, kill_tree

pytestmark = [pytest.mark.site, pytest.mark.ray]

# Workers get the job's code by importing it. HOSTS has the options that put an actor or a task on each host.
ON_RAY = f"""
import ray
def say(text):  # The two hosts share Ray's folder of logs, so the driver would get each line twice.
    with open(os.path.expanduser("~/said"), "a") as file:
        print(text, file=file)
HOSTS = [{{"resources": {{f"node:{{address}}": 0.01}}}} for address in {[ADDRESSES["login"], ADDRESSES["n1"]]}]
def start():
    ray.init("auto", runtime_env={{"env_vars": {{"PYTHONPATH": os.getcwd()}}}})
"""
RANKS = """
class Rank:
    def run(self, rank, cases):
        os.environ.update(RANK=str(rank), WORLD_SIZE="4", MASTER_ADDR="login", MASTER_PORT="29500")
        dist.init_process_group("gloo")
        play(rank, cases)
def main():
    start()
    actors = [ray.remote(Rank).options(num_cpus=0, **HOSTS[rank % 2]).remote() for rank in range(4)]
    ray.get([actor.run.remote(rank, sys.argv[1:]) for rank, actor in enumerate(actors)])
"""


@pytest.fixture
def site(two_hosts):
    yield two_hosts
    kill_tree(two_hosts.login.processes[-1].pid)  # The driver, if the test has failed.


def submit(site, *parts, arguments=(), env=None):
    hangs.write(site.login, *parts)
    driver = site.login.write("import job; job.main()", "driver.py")
    (site.login.folder / "said").unlink(missing_ok=True)
    return site.login.start(sys.executable, driver, *arguments, env=env), hangs.Log(site.login.folder / "said")


def test_actors_with_no_variable_of_ours_show_the_odd_rank(site):
    source = """
        class Rank:
            def run(self, rank):
                os.environ["RANK"] = str(rank)
                say("up")
                hold_the_gil() if rank == 1 else wait_for_go()
                return rank
        def main():
            start()
            actors = [ray.remote(Rank).options(num_cpus=0, **HOSTS[rank % 2]).remote() for rank in range(3)]
            print("sum", sum(ray.get([actor.run.remote(rank) for rank, actor in enumerate(actors)])))
    """
    job, said = submit(site, ON_RAY, source)
    hangs.is_up(said, times=3)
    tree = site.laptop.cli("stacks", "rank=0-2")
    assert re.search(r"wait_for_go  job.py:\d+  <- ranks 0,2\n.*hold_the_gil.*<- rank 1\n.*\(holds the GIL\)", tree), (
        tree
    )
    assert hangs.why(site.laptop, "--sample", "1")[:2] == ("blocked", [1])
    hangs.release(site.login)
    assert "sum 3" in job.finish()


def test_tasks_and_actors_that_wait_with_only_the_hook_on(site):
    source = """
        class Store:
            def __init__(self):
                self.items = [1, 2, 3]
        class Peer:
            def ask(self, other):
                say("asking")
                while not os.path.exists("both"):
                    time.sleep(0.05)
                answer = other.answer.remote()
                while reported().count("Peer.answer") < 2 or reported().count("Peer.ask") < 2:
                    time.sleep(0.1)
                say("asked")
                while not is_free():
                    ray.wait([answer], timeout=3)
            def answer(self):
                return 1
        def reported():  # A worker tells Ray's tables of its calls only once a second.
            from raydbg.worker_hook.integrations.ray import tables_adapter
            tasks = tables_adapter.read().tasks
            return [task.name for task in tasks if task.pid or task.name == "Peer.answer"]
        def hog():
            say("hogging")
            read_the_gate()
        def hungry():
            return "fed"
        def main():
            start()
            store = ray.remote(Store).options(num_cpus=0, **HOSTS[1]).remote()
            first = ray.remote(hog).options(**HOSTS[1]).remote()
            peers = [ray.remote(Peer).options(num_cpus=0, **host).remote() for host in HOSTS]
            ray.get([actor.__ray_ready__.remote() for actor in (store, *peers)])
            while not os.path.exists("queue"):
                time.sleep(0.05)
            second = ray.remote(hungry).options(**HOSTS[1]).remote()
            say("queued")
            while not os.path.exists("ask"):
                time.sleep(0.05)
            ray.get([peers[0].ask.remote(peers[1]), peers[1].ask.remote(peers[0]), first])
            print(ray.get(second), len(ray.get(store.__ray_call__.remote(lambda self: self.items))))
    """
    job, said = submit(site, ON_RAY, source, env=HOOK)
    hangs.is_up(said, "hogging")
    (site.login.folder / "queue").touch()
    hangs.is_up(said, "queued")
    assert site.laptop.cli("eval", "Store", "self.items.append(4) or len(self.items)", "--running").split()[0] == "4"
    verdict, suspects, text = hangs.why(site.laptop, "--sample", "1")
    assert (verdict, suspects) == ("resources", ["hog"])
    assert "task hungry: 1 CPU" in text
    (site.login.folder / "ask").touch()
    hangs.is_up(said, "asking", 2)
    (site.login.folder / "both").touch()
    hangs.is_up(said, "asked", 2)
    verdict, suspects, text = hangs.why(site.laptop, "--sample", "1")
    assert (verdict, suspects) == ("deadlock", ["Peer"] * 2)
    assert "It has called Peer.answer, which is queued behind Peer.ask" in text
    assert "paused at job.py" in site.laptop.cli("pause", "host=n1,name=Peer")
    (listed,) = json.loads(site.laptop.cli("jobs", "--json"))
    assert [listed[key] for key in ("name", "nodes", "hook", "pauses")] == ["driver.py", ["login", "n1"], True, 1]
    site.laptop.cli("continue", "all")
    hangs.release(site.login)
    assert "fed 4" in job.finish()
    assert "the job goes on" not in job.output


@pytest.mark.torch
@pytest.mark.exhaustive
def test_ranks_in_actors_with_only_the_hook_on(site):
    cases = list(hangs.VERDICTS)
    hangs.hold(site.login, *cases)
    job, said = submit(site, hangs.RANKS, ON_RAY, RANKS, arguments=cases, env=HOOK)
    for case in cases:
        hangs.is_up(said, f"up {case}", 4)
        if case == "pause":
            site.laptop.ls(wait=1)
        hangs.check_verdict(site.laptop, case, "--sample", "2")
        if case == "absent":
            assert site.laptop.cli("eval", "rank=0,3", "secret", "--running") == "100  rank 0\n103  rank 3\n"
        elif case == "pause":
            site.laptop.cli("continue", "all")
        hangs.release(site.login, case)
    job.finish()
    assert [said.output.count(f"{case} gave 4\n") for case in cases] == [4] * len(cases)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("case", "verdict"), [("locks", "deadlock"), ("io", "blocked"), ("busy", "healthy")])
def test_a_task_by_itself_with_only_the_hook_on(site, case, verdict):
    source = """
        def main():
            start()
            ray.get(ray.remote(alone).options(**HOSTS[1]).remote(sys.argv[1]))
    """
    job, said = submit(site, hangs.ALONE, ON_RAY, source, arguments=[case], env=HOOK)
    hangs.is_up(said)
    suspects = [] if case == "busy" else ["alone"]
    assert hangs.why(site.laptop, "--sample", "1")[:2] == (verdict, suspects)
    hangs.release(site.login)
    job.finish()
    assert f"{case} is through" in said.output
