"""The ssh configurations and kinds of Slurm job that real sites have."""

# ruff: noqa: F811

import json
import re

import pytest

from tests.clusters.test_site import RANK, SMALL_RAY, SSH, one_rank, paused_on_login, ranks, records, with_own_broker
from tests.support.site import ADDRESSES, DEPLOY, GATE, built_site, site  # noqa: F401
from tests.support.world import BIN, HOOK, eventually

pytestmark = pytest.mark.site


def with_ssh_config(site, text):
    config = site.laptop.write(f"IdentityFile /etc/ssh/user\n{text}", "ssh_config")
    return lambda alias: ("--via", f"ssh -F {config} {alias}")


def change_record(site, **fields):
    ((file, record),) = records(site).items()
    file.write_text(json.dumps({**record, **fields}))
    return file


def change_and_finish(site, job):
    job.says("Attach with")
    site.laptop.cli("attach", "rank=0", *SSH, "-c", "total = 5", "-c", "c")
    job.says("rank 0 got 5")


def test_two_aliases_of_one_host_name_behind_different_proxies_are_two_logins(site):
    paused_on_login(site)
    other = site.login.write((site.etc / "ssh/sshd_config").read_text().replace("SetEnv", "SetEnv RAYDBG_HOME=b"), "b")
    site.login.start("/usr/sbin/sshd", "-De", "-p", 2222, "-f", other).says("listening")
    site.open_gate(2222)
    proxy = "bash -c 'exec 3<>/dev/tcp/{}/{}; cat <&3 & exec cat >&3'"
    hosts = [
        f"Host {alias}\nHostName inner\nHostKeyAlias {GATE}\nProxyCommand {proxy.format(GATE, port)}\n"
        for alias, port in (("a", 22), ("b", 2222))
    ]
    via = with_ssh_config(site, "".join(hosts))
    assert len(site.laptop.ls(*via("a"))) == 1
    assert "no broker is running" in site.laptop.error("ls", *via("b"), status=3)


def test_the_users_own_port_forwards_stay_theirs(site):
    paused_on_login(site)
    via = with_ssh_config(site, f"Host a\nHostName {GATE}\nLocalForward 8265 localhost:8265\nExitOnForwardFailure yes")
    assert len(site.laptop.ls(*via("a"))) == 1
    assert site.laptop.run(*via("a")[1].split(), "hostname").stdout == "login\n"


def test_the_hop_into_a_job_with_gpus_and_all_the_memory(site):
    site.close_compute_nodes()
    change_and_finish(site, ranks(site, "--gpus=4", "--mem=8000"))


def test_the_hop_into_a_heterogeneous_job(site):
    site.close_compute_nodes()
    script = site.login.write(
        f"""
        #!/bin/bash
        #SBATCH --nodelist=n1
        #SBATCH hetjob
        #SBATCH --nodelist=n2
        export PYTHONBREAKPOINT=raydbg.set_trace
        srun --het-group=0,1 python {site.login.write(RANK)}
        """,
        "het.sbatch",
    )
    job = site.sbatch(script)
    job.says("Attach with", 2)
    assert site.laptop.cli("eval", "all", "1", *SSH) == "1  ranks 0-1\n"
    change_and_finish(site, job)


def test_the_hop_from_inside_another_allocation(site):
    site.close_compute_nodes()
    one_rank(site).says("Attach with")
    inside = ("salloc", "--quiet", "--nodelist=n2", "--mem=4000", "--cpus-per-task=4", "--gpus=2")
    assert len(json.loads(site.login.run(*inside, "raydbg", "ls", "--json").stdout)) == 1


def test_the_hop_when_the_jobs_python_is_only_in_its_container(site):
    site.close_compute_nodes()
    job = with_own_broker(site, "n1")
    job.says("Attach with")
    change_record(site, python="/opt/conda/bin/python")
    change_and_finish(site, job)


def test_a_hop_that_finds_no_raydbg_shows_why(site):
    site.close_compute_nodes()
    with_own_broker(site, "n1").says("Attach with")
    change_record(site, python="/opt/conda/bin/python")
    client = "import sys, raydbg.cli; sys.executable = '/bin/false'; sys.argv[1:] = ['ls']; raydbg.cli.main()"
    said = site.login.run(BIN / "python", "-c", client, env={"PATH": "/usr/bin"}, status=3).stderr
    assert "/opt/conda/bin/python: not found" in said


def test_a_job_that_exports_nothing(site):
    script = (DEPLOY / "slurm/srun.sbatch").read_text().replace("set -euo", f"export PATH={BIN}:$PATH; set -euo")
    export = f"--export=SLURM_CONF={site.variables['SLURM_CONF']},HOME={site.login.folder}"
    change_and_finish(
        site, site.sbatch(export, site.login.write(script, "own.sbatch"), "python", site.login.write(RANK))
    )


@pytest.mark.parametrize("cluster", ["other", ""], ids=["named", "of an older release"])
def test_the_record_of_another_cluster_that_shares_the_home_folder_stays(site, cluster):
    site.close_compute_nodes()
    with_own_broker(site, "n1").says("Attach with")
    file = change_record(site, slurm_job="9000", slurm_cluster=cluster)
    said = site.login.error("ls", status=3)
    assert (file.exists(), "has ended" in said, "runs on the cluster other" in said) == (True, False, bool(cluster))


def test_a_short_job_shows_its_own_end(site):
    job = with_own_broker(site, "n1", "--time=5")
    assert re.search(r"\(Slurm ends the job in [345]m", job.says("Attach with"))
    assert "job ends in" in site.laptop.cli("ls", *SSH)


@pytest.mark.ray
@pytest.mark.exhaustive
def test_ray_on_a_job_with_gpus_has_them_all_and_one_key_for_the_job(site):
    driver = """
        import os, ray
        os.environ["RAY_ADDRESS"] = "n1:" + os.environ["RAY_ADDRESS"].partition(":")[2]
        @ray.remote
        def work():
            breakpoint()
        tasks = [work.options(resources={f"node:{ip}": 0.01}).remote() for ip in %r]
        breakpoint()
        ray.get(tasks)
    """
    file = site.login.write(driver % [ADDRESSES["n1"], ADDRESSES["n2"]])
    job = site.sbatch("--gpus=4", DEPLOY / "slurm/ray.sbatch", "python", file, env={"RAY_START_OPTIONS": SMALL_RAY})
    entries = site.laptop.ls(*SSH, wait=3)
    assert len({entry["job"] for entry in entries}) == 1
    assert not any(address in entries[0]["job"] for address in ("n1", ADDRESSES["n1"]))
    on_node = "open(f'/proc/{__import__(\"os\").getppid()}/environ').read().count('CUDA_VISIBLE_DEVICES=0,1')"
    assert json.loads(site.laptop.cli("eval", "work", on_node, "--json", *SSH))[0]["value"] == "1"
    site.laptop.cli("continue", "all", *SSH)
    job.finish()


def test_a_job_in_a_hidden_partition_is_listed(site):
    """Only an ordinary user is kept from seeing it."""
    as_nobody = """
        import os, shutil, subprocess, time
        from raydbg.transport import slurm

        os.environ["SLURM_CONF"] = shutil.copy(os.environ["SLURM_CONF"], "/run/tmp")
        os.chdir("/")
        os.setgid(65534)
        os.setuid(65534)
        subprocess.run(["sbatch", "--quiet", "--partition=hidden", "-J", "mine", "-o", "/dev/null", "--wrap=sleep 600"])
        while not subprocess.check_output(["squeue", "--noheader", "--all", "--states=RUNNING"]):
            time.sleep(0.1)
        print([job.name for job in slurm.running_jobs()], subprocess.check_output(["squeue", "--noheader"]))
        subprocess.run(["scancel", "--partition=hidden"])
    """
    assert site.login.run("python", site.login.write(as_nobody)).stdout == "['mine'] b''\n"


def test_the_tasks_of_an_array_and_a_plain_srun_need_no_broker(site):
    site.close_compute_nodes()
    file = site.login.write(RANK)
    site.sbatch("--array=0-2", "--nodelist=n1", "--wrap", f"python {file}", env=HOOK)
    srun = site.login.start("srun", "--nodelist=n2", "python", file, env=HOOK)
    eventually(lambda: len(list(site.login.home.glob("broker-requests/*.json"))) == 4)
    assert (len({entry["job"] for entry in site.laptop.ls(*SSH)}), len(records(site))) == (4, 1)
    for _ in range(3):  # The broker ends with its job, and the rest get another.
        site.laptop.cli("continue", site.laptop.ls("host=n1", *SSH, wait=1)[0]["id"], *SSH)
    site.laptop.cli("continue", site.laptop.ls("host=n2", *SSH, wait=1)[0]["id"], *SSH)
    assert "rank 0 got 10" in srun.finish()
    eventually(lambda: not site.login.run("squeue", "-h").stdout and not records(site), "the brokers to end")
    eventually(lambda: not site.login.running("srun"), "the brokers' steps to end")


def test_an_empty_ls_asks_slurm_nothing_and_a_cancelled_jobs_requests_go(site):
    job = ranks(site)
    eventually(lambda: len(list(site.login.home.glob("broker-requests/*.json"))) == 4)
    site.login.run("scancel", job.id)
    job.finish("CANCELLED")
    assert "no pause was found" in site.login.error("ls", status=3)
    for name in ("squeue", "scontrol", "srun"):
        site.login.write("#!/bin/sh\ntouch asked\n", f"spies/{name}").chmod(0o755)
    spied = {"PATH": f"{site.login.folder}/spies:{site.variables['PATH']}"}
    assert "no pause was found" in site.login.error("ls", env=spied, status=3)
    assert not (site.login.folder / "asked").exists()
    site.login.cli("jobs", env=spied)
    assert (site.login.folder / "asked").exists()
