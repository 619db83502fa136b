"""From a laptop that has only kubectl, to jobs in pods that share no home, Service or broker."""

# ruff: noqa: F811

import json
import re
import subprocess
import textwrap

import pytest
import yaml

from tests.support import hangs
from tests.support.editor import Editor
from tests.support.pods import address_of, built_pods, pods, via  # noqa: F401
from tests.support.site import DEPLOY
from tests.support.world import eventually, line_of

pytestmark = pytest.mark.site

PODS = ("--pods", "job-name=train")
RANK = """
    import os, time

    def step(rank):
        total = 10 + rank
        while not os.path.exists("go"):
            time.sleep(0.05)  # in the loop
        breakpoint()
        return total

    print("up")
    print("got", step(int(os.environ["RANK"])))
"""


def write(pods, source):
    file = pods.work / "job.py"
    file.write_text(textwrap.dedent(source).lstrip("\n"))
    return file


def ranks(pods, source=RANK, names=("p1", "p2"), **options):
    """One rank in each pod, with the variables that Kubeflow's operator sets."""
    file = write(pods, source)
    launch = {"WORLD_SIZE": len(names), "MASTER_ADDR": "p1", "MASTER_PORT": 29500}
    return [pods.start(name, "python", file, RANK=rank, **launch, **options) for rank, name in enumerate(names)]


def go(pods):
    (pods.work / "go").touch()


def test_the_three_commands_in_two_pods(pods):
    laptop = pods.laptop
    connected = laptop.run("raydbg", "connect", *PODS)
    assert ("no broker yet" in connected.stdout, "no running pod matches" in connected.stderr) == (True, True)
    waiting = laptop.start("raydbg", "ls", "--wait", 2)
    go(pods)
    jobs = ranks(pods)
    pods.declare(["p1", "p2"])
    pods.declare(["p3"], job="other")
    assert "job.py:7" in waiting.finish()
    assert sorted((entry["rank"], entry["host"]) for entry in laptop.ls()) == [(0, "p1"), (1, "p2")]
    assert laptop.cli("eval", "all", "rank * 0") == "0  ranks 0-1\n"
    (job,) = json.loads(laptop.cli("jobs", "--json"))
    assert (job["nodes"], job["pauses"]) == (["p1", "p2"], 2)
    assert laptop.cli("doctor").count("1 pause in 1 running job") == 2

    terminal = laptop.terminal("raydbg", "attach", "rank=1")
    terminal.enter("total = 99")
    terminal.enter("c")
    assert "got 99" in jobs[1].finish()
    terminal.finish()

    adapter = laptop.start("raydbg", "dap", "--stdio", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    editor = Editor.through(adapter).attach()
    assert editor.stop() == ("step", 7)
    editor.value("total = 42", "repl")
    editor.ask("disconnect")
    assert "got 42" in jobs[0].finish()


def test_running_ranks_with_read_only_homes_are_one_job_to_every_command(pods):
    laptop = pods.laptop
    for job in ranks(pods, mounts=["--remount-ro", "/tmp/home"]):
        job.says("up")
    line = line_of(pods.work / "job.py", "in the loop")
    alone = laptop.run("raydbg", "stacks", *via("p2"))
    assert "1 of 2 ranks was seen, and not rank 0; for other hosts or pods, give --pods" in alone.stdout
    assert "1 of 2 ranks was seen" in laptop.error("stacks", "rank=0", *via("p2"))

    laptop.cli("connect", *via("p1", "p2"), "--via", "kubectl exec -i p2 -c train --")  # The same pod twice.
    assert "ranks 0-1" in (stacks := laptop.cli("stacks")) and "was seen" not in stacks
    assert laptop.cli("eval", "all", "open('calls', 'a').write('x')", "--running") == "1  ranks 0-1\n"
    assert (pods.work / "calls").read_text() == "xx"
    logged = laptop.cli("log", f"job.py:{line}", "total is {total}", "--hits", 1)
    assert sorted(re.findall(r"total is (\d+)", logged)) == ["10", "11"]
    assert "in job p1:29500" in laptop.cli("break", f"job.py:{line}")  # Either rank may have stopped by its report.
    assert len(laptop.ls(wait=2)) == 2
    assert len(json.loads(laptop.cli("breakpoints", "--json"))) == 1
    laptop.cli("snapshot", "all")
    assert sorted(saved["rank"] for saved in json.loads(laptop.cli("snapshots", "--json"))) == [0, 1]
    assert [laptop.cli("open", f"rank={rank}", "-c", "p total * 100").split()[-1] for rank in (0, 1)] == [
        "1000",
        "1100",
    ]


def test_pods_that_cannot_be_entered_are_named_and_the_rest_answer(pods):
    laptop = pods.laptop
    go(pods)
    ranks(pods, names=["p1"])[0].says("paused")
    hook = [{"name": "PYTHONBREAKPOINT", "value": "raydbg.set_trace"}]
    pods.kubectl("create", "namespace", "team")
    pods.declare(
        ["p1"],
        namespace="team",
        containers=[{"name": "proxy", "image": "a"}, {"name": "main", "image": "b", "env": hook}],
    )
    for name, phase in (("p2", "Pending"), ("p3", "Failed"), ("p4", "Running"), ("p5", "Succeeded")):
        pods.declare([name], phase=phase, namespace="team")
    assert "check the labels and the namespace" in laptop.error("ls", *PODS, status=3)
    listed = laptop.run("raydbg", "ls", *PODS, "--namespace", "team")
    assert "job.py:7" in listed.stdout
    assert ("pod p2 is Pending" in listed.stderr, "exec -i p4" in listed.stderr) == (True, True)
    for command, status in {("eval", "all", "1"): 0, ("eval", "rank=1", "1"): 1, ("breakpoints",): 0}.items():
        assert "pod p2 is Pending" in laptop.error(*command, *PODS, "--namespace", "team", status=status)
    assert "--namespace=team exec -i p1 -c main -- raydbg pipe" in (pods.etc / "execs").read_text()
    text = hangs.why(laptop, *PODS, "--namespace", "team", "--sample", 0.2)[2]
    assert ("pod p3 has failed" in text, "p5" in text) == (True, False)
    assert text.endswith("--pods job-name=train --namespace team")

    assert "takes a label selector" in laptop.error("ls", "--pods", "job-name=a=b", status=2)
    assert "needs a label selector" in laptop.error("ls", "--pods", " ", status=2)
    refused = laptop.write((pods.etc / "kubeconfig").read_text().replace("a-token", "no-token"), "refused")
    assert "work by itself" in laptop.error("ls", *PODS, "--wait", 1, env={"KUBECONFIG": str(refused)}, status=3)


TORCH_RANK = """
    import os, time, torch, torch.distributed as dist

    dist.init_process_group("gloo")
    print("up")
    x = torch.ones(1)
    while dist.get_rank() == 1 and not os.path.exists("go"):
        time.sleep(0.05)
    dist.all_reduce(x)
    breakpoint()
    print("got", x.item())
"""


def torchrun(pods, **variables):
    """The example Job's command in two pods. Kubeflow's operator also gives torchrun itself a RANK."""
    *_, job = yaml.safe_load_all((DEPLOY / "kubernetes/job.yaml").read_text())
    command = " ".join(job["spec"]["template"]["spec"]["containers"][0]["command"])
    command = command.replace("train-0.train", "p1").replace("train.py", str(write(pods, TORCH_RANK)))
    return [
        pods.start(name, *command.replace("$(NODE_RANK)", str(rank)).split(), RANK=rank, WORLD_SIZE=2, **variables)
        for rank, name in enumerate(["p1", "p2"])
    ]


@pytest.mark.torch
def test_a_hang_across_pods_accuses_only_a_rank_that_was_seen(pods):
    laptop = pods.laptop
    jobs = torchrun(pods)
    pods.declare(["p1", "p2"])
    for job in jobs:
        job.says("up\n")
    verdict, suspects, text = hangs.why(laptop, *via("p1"), "--sample", 0.5)
    assert (verdict, suspects, "died" in text) == ("collective", [], False)
    assert "Only 1 of 2 ranks was seen, and not rank 1; for other hosts or pods, give --pods" in text
    verdict, suspects, text = hangs.why(laptop, *via("p2"), "--sample", 0.5)
    assert (verdict, suspects, "not rank 0" in text) == ("blocked", [1], True)  # It polls.
    verdict, suspects, text = hangs.why(laptop, *PODS, "--sample", 0.5)
    assert (verdict, suspects, "Rank 1 has not arrived" in text, "Only" in text) == ("collective", [1], True, False)

    go(pods)
    laptop.ls(*PODS, wait=2)
    assert "all" in laptop.cli("eval", "rank=0", "dist.all_reduce(x)", *PODS, status=1)
    assert laptop.cli("eval", "all", "dist.all_reduce(x)", *PODS) == "None  ranks 0-1\n"  # Each has its own broker.
    laptop.cli("continue", "all", *PODS)
    assert ["got 4.0" in job.finish() for job in jobs] == [True, True]


@pytest.mark.torch
@pytest.mark.exhaustive
def test_watched_ranks_with_a_broker_in_a_third_pod_are_one_job_with_their_launchers(pods):
    laptop = pods.laptop
    pods.start("p3", "raydbg", "broker", "start").says("is ready")
    address = pods.kubectl("exec", "-i", "p3", "--", "raydbg", "broker", "address", "--role", "worker").stdout.strip()
    for job in torchrun(pods, RAYDBG_WATCH=1, RAYDBG_ADDRESS=address):
        job.says("up\n")
    eventually(lambda: len(laptop.ls("--running", *via("p3"))) == 4)
    assert hangs.why(laptop, *via("p3"), "--sample", 0.5)[:2] == ("collective", [1])


def test_a_pod_whose_address_is_a_workers(pods):
    laptop = pods.laptop
    pods.start("p3", "raydbg", "broker", "start").says("is ready")
    address = pods.kubectl("exec", "-i", "p3", "--", "raydbg", "broker", "address", "--role", "worker").stdout.strip()
    (job,) = ranks(pods, names=["p1"], RAYDBG_ADDRESS=address)
    job.says("up")
    assert "step" in laptop.cli("stacks", *via("p1"))
    assert "step" in pods.kubectl("exec", "-i", "p1", "--", "raydbg", "stacks").stdout
    go(pods)
    job.says("Attach with")
    assert f"use the broker at {address_of('p3')}" in laptop.error("ls", *via("p1"), status=3)
    listed = laptop.run("raydbg", "ls", *via("p1", "p3"))
    assert ("job.py:7" in listed.stdout, listed.stderr) == (True, "")


def test_a_snapshot_says_whether_it_will_vanish_with_its_pod(pods):
    file = write(pods, "answer = 42\n1 / 0\n")
    assert "will vanish with its pod" in pods.start("p1", "python", file).finish(1)
    volume = str(pods.work / "snapshots")
    assert "saved a snapshot. Open it" in pods.start("p2", "python", file, RAYDBG_SNAPSHOTS=volume).finish(1)
    pods.start("p3", "sleep", "infinity", RAYDBG_SNAPSHOTS=volume)
    assert pods.laptop.cli("open", *via("p3"), "-c", "p answer").endswith("42\n")


@pytest.mark.ray
def test_ray_pods_that_share_a_host_name(pods):
    driver = """
        import os, time, ray

        @ray.remote
        class Waiter:
            def wait(self):
                open(os.environ["POD"], "w").close()
                while not os.path.exists("go"):
                    time.sleep(0.05)
                raise ValueError("it is over")

        ray.init("auto")
        waiters = [Waiter.options(name=pod, resources={pod: 1}).remote() for pod in ("p2", "p3")]
        ray.get([waiter.wait.remote() for waiter in waiters])
    """
    laptop, start = pods.laptop, ["ray", "start", "--block", "--num-cpus=1", "--object-store-memory=100000000"]
    token = {"RAY_AUTH_TOKEN": "0" * 64}
    pods.start("p1", *start, "--head", "--include-dashboard=false", **token).says("Ray runtime started")
    for name, ports in (("p2", 20000), ("p3", 21000)):
        own = f"--min-worker-port={ports}", f"--max-worker-port={ports + 99}", f'--resources={{"{name}": 1}}'
        pods.start(name, *start, "--address=p1:6379", *own, node="p2", POD=name, **token)
    pods.declare(["p1", "p2", "p3"])
    job = laptop.start("kubectl", "exec", "-i", "p1", "--", "python", write(pods, driver))
    eventually(lambda: (pods.work / "p2").exists() and (pods.work / "p3").exists(), lambda: job.output)
    for route in (via("p1"), PODS):
        (listed,) = json.loads(laptop.cli("jobs", "--json", *route))
        assert listed["processes"] == 3
    for name in ("p2", "p3"):
        said = laptop.cli("eval", f"actor_name={name}", "__import__('os').environ['POD']", "--running", *via("p1"))
        assert said.startswith(f"'{name}'")
    go(pods)
    assert "will vanish with its pod" in job.finish(1)


# The type of KubeRay's resource. Its own schema is not at hand, so its pod templates are checked as PodTemplates.
RAY_CLUSTERS = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rayclusters.ray.io}
spec:
  group: ray.io
  scope: Namespaced
  names: {plural: rayclusters, kind: RayCluster}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""


def test_the_api_server_accepts_every_manifest(pods):
    def apply(text, status=0):
        return pods.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", "-", input=text, status=status)

    pods.kubectl("apply", "-f", "-", input=RAY_CLUSTERS)
    pods.kubectl("wait", "--for=condition=Established", "crd/rayclusters.ray.io")
    manifests = [document for file in DEPLOY.glob("kubernetes/*") for document in yaml.safe_load_all(file.read_text())]
    (cluster,) = [manifest["spec"] for manifest in manifests if manifest["kind"] == "RayCluster"]
    for number, group in enumerate([cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]):
        name = {"name": f"group-{number}"}
        manifests.append({"apiVersion": "v1", "kind": "PodTemplate", "metadata": name, "template": group["template"]})
    text = yaml.safe_dump_all(manifests)
    assert apply(text).stdout.count("created") == len(manifests) > 5
    assert apply(text.replace("mountPath", "mountPoint"), status=1).stderr.count("unknown field") == 2
