"""From a laptop that reaches only a login node's ssh, to jobs on real Slurm."""

# ruff: noqa: F811

import json
import re
import subprocess
import sys
import time

import pytest

from tests.support.editor import Editor
from tests.support.site import ADDRESSES, DEPLOY, GATE, built_site, need_program, site  # noqa: F401
from tests.support.world import BIN, HOOK, eventually

pytestmark = pytest.mark.site

SSH = ("--ssh", "login")
SMALL_RAY = "--object-store-memory=100000000"
RANK = """
    import os

    def step(rank):
        total = 10 + rank
        breakpoint()
        return total

    rank = int(os.environ.get("SLURM_PROCID", 0))
    os.write(1, f"rank {rank} got {step(rank)}\\n".encode())
"""


def ranks(site, *options):
    return site.sbatch(*options, DEPLOY / "slurm/srun.sbatch", "python", site.login.write(RANK))


def with_own_broker(site, node, *options):
    """One rank, whose batch script starts a broker by hand."""
    script = f"raydbg broker start --detach; srun python {site.login.write(RANK)}"
    return site.sbatch(f"--nodelist={node}", *options, "--wrap", script, env=HOOK)


def one_rank(site):
    return ranks(site, "--nodes=1", "--ntasks-per-node=1", "--nodelist=n1")


def paused_on_login(site):
    site.login.broker()
    job = site.login.job(RANK)
    job.says("Attach with")
    return job


def save_address(site, role):
    file = site.login.write(site.login.address(role), f"{role}.address")
    file.chmod(0o600)
    return file


def records(site):
    return {file: json.loads(file.read_text()) for file in site.login.home.glob("brokers/*.json")}


def test_the_laptop_can_reach_nothing_but_a_shell(site):
    site.login.broker("--port", 7677, "--advertise", GATE)
    assert site.laptop.run("ssh", "login", "hostname").stdout == "login\n"
    assert "prohibited" in site.laptop.run("ssh", "-W", "localhost:7677", "login", status=255).stderr
    site.laptop.run("timeout", "0.5", "bash", "-c", f": </dev/tcp/{GATE}/7677", status=124)


@pytest.mark.ray
def test_a_task_on_the_second_node_of_a_ray_cluster(site):
    driver = """
        import ray

        @ray.remote(resources={"node:%s": 0.01})
        def scale(value):
            factor = 2
            breakpoint()
            return value * factor

        print("result", ray.get(scale.remote(7)), "on", len(ray.nodes()), "nodes")
    """
    file = site.login.write(driver % ADDRESSES["n2"])
    job = site.sbatch(DEPLOY / "slurm/ray.sbatch", "python", file, env={"RAY_START_OPTIONS": SMALL_RAY})
    site.laptop.cli("connect", *SSH)
    (entry,) = site.laptop.ls(wait=1)
    assert (entry["name"], entry["host"], entry["labels"]["slurm.job_id"]) == ("scale", "n2", job.id)
    assert "14\n" in site.laptop.attach("scale", "p value * factor", "factor = 6", "c")
    assert "result 42 on 2 nodes" in job.finish()


@pytest.mark.ray
def test_the_ray_script_gives_its_nodes_back_when_ray_cannot_start(site):
    job = site.sbatch(DEPLOY / "slurm/ray.sbatch", "echo", "the driver ran", env={"RAY_START_OPTIONS": "--no-such"})
    said = job.finish("FAILED")
    assert ("Ray did not come up" in said, "the driver ran" in said) == (True, False)


@pytest.mark.parametrize("closed", [False, True], ids=["open nodes", "closed nodes"])
def test_four_plain_ranks(site, closed):
    if closed:
        site.close_compute_nodes()
    job = ranks(site)
    entries = site.laptop.ls(*SSH, wait=4)
    assert sorted((entry["rank"], entry["host"]) for entry in entries) == [(0, "n1"), (1, "n1"), (2, "n2"), (3, "n2")]

    site.laptop.cli("connect", *SSH)
    terminal = site.laptop.terminal("raydbg", "attach", "rank=3")
    terminal.enter("total = 99")
    terminal.prompts()
    steps = site.login.run("squeue", "-h", "--steps", "--format=%j").stdout.split()
    assert steps.count("raydbg") == (2 if closed else 1)  # The broker, and the hop to it.
    terminal.enter("c")
    terminal.finish()
    site.laptop.cli("continue", "all")
    assert sorted(re.findall(r"rank \d got (\d+)", job.finish())) == ["10", "11", "12", "99"]
    eventually(lambda: not records(site), "the broker to end with its job")


@pytest.mark.ray
@pytest.mark.exhaustive
def test_a_ray_head_that_accepts_no_connection_uses_one_outwards(site):
    site.login.broker()
    site.n1.firewall("drop")
    driver = """
        import ray

        @ray.remote
        def square(value):
            breakpoint()
            return value * value

        ray.init(num_cpus=3, include_dashboard=False, object_store_memory=100_000_000)
        print("results", ray.get([square.remote(value) for value in (2, 2, 2)]))
    """
    own_home = str(site.n1.folder / "head-only")
    job = site.n1.job(driver, RAYDBG_HOME=own_home, RAYDBG_UPLINK=str(save_address(site, "uplink")))
    site.laptop.cli("connect", *SSH)
    entries = site.laptop.ls(wait=3)
    assert [entry["host"] for entry in entries] == ["n1"] * 3
    terminals = [site.laptop.terminal("raydbg", "attach", entry["id"]) for entry in entries[:2]]
    for value, terminal in enumerate(terminals, 5):
        terminal.enter(f"value = {value}")
        terminal.prompts()

    peers = [line.split()[-1] for line in site.n1.run("ss", "-Htn").stdout.splitlines()]
    outside = [peer for peer in peers if not re.search(rf"127\.0\.0\.1|\[::1\]|{ADDRESSES['n1']}\b", peer)]
    (upper,) = records(site).values()
    assert outside == [f"{ADDRESSES['login']}:{upper['listens_on'].rpartition(':')[2]}"]

    for terminal in terminals:
        terminal.enter("c")
        terminal.finish()
    site.laptop.cli("continue", "all")
    assert sorted(json.loads(re.search(r"results (.*)", job.finish())[1])) == [4, 25, 36]


def test_killing_ssh_or_srun_comes_back_to_the_same_frame(site):
    site.close_compute_nodes()
    job = one_rank(site)
    job.says("Attach with")
    terminal = site.laptop.terminal("raydbg", "attach", *SSH)
    terminal.enter("total = 77")
    terminal.enter("up")
    for times, (host, program) in enumerate([(site.laptop, "ssh"), (site.login, "srun")], 1):
        terminal.prompts()
        host.kill(program)
        terminal.shows("reconnected", times)
        terminal.enter(f"p 'total' in dir(), {times} * 111")
        terminal.shows(f"(False, {times * 111})")
    terminal.enter("c")
    assert "rank 0 got 77" in job.finish()


@pytest.mark.parametrize("start", ["laptop", "login"])
def test_ctrl_c_interrupts_the_command_and_spares_ssh_and_srun(site, start):
    site.close_compute_nodes()
    one_rank(site).says("Attach with")
    host, program, route = (site.laptop, "ssh", SSH) if start == "laptop" else (site.login, "srun", ())
    terminal = host.terminal("raydbg", "attach", *route)
    terminal.prompts()
    before = host.running(program)
    for times in (1, 2):
        terminal.enter("print(6 * 7, flush=True); [0 for _ in iter(int, 1) if _]")
        terminal.shows("42\n", times)
        terminal.type("\x03")
        terminal.shows("KeyboardInterrupt", times)
    terminal.enter("p total + 990")
    assert "reconnect" not in terminal.shows("1000")
    assert host.running(program) == before


def test_ssh_asks_its_question_on_the_terminal_once(site):
    paused_on_login(site)
    site.laptop.run("install", "-m", "600", "/etc/ssh/user", "locked")
    site.laptop.run("ssh-keygen", "-p", "-N", "open sesame", "-f", "locked")
    via = ("--via", "ssh -i locked login")
    terminal = site.laptop.terminal("sh", "-c", 'raydbg connect "$@" && raydbg ls', "sh", *via)
    terminal.enter("open sesame", prompt="'locked':")
    assert "job.py:5" in terminal.finish()
    assert terminal.text.count("passphrase") == 1


def test_the_users_squeue_defaults_do_not_hide_a_job(site):
    site.close_compute_nodes()
    one_rank(site).says("Attach with")
    assert [entry["host"] for entry in site.login.ls(env={"SQUEUE_PARTITION": "gpu"})] == ["n1"]


def test_a_saved_route_serves_job_after_job_on_one_login(site):
    before = site.logins
    assert "no broker yet" in site.laptop.cli("connect", *SSH)
    for total in (1, 2):
        job = one_rank(site)
        assert site.laptop.ls(wait=1)[0]["labels"]["slurm.job_id"] == job.id
        assert "30" in site.laptop.cli("eval", "step", "total * 3")
        site.laptop.attach("step", f"total = {total}", "c")
        assert f"rank 0 got {total}\n" in job.finish()
    assert site.logins == before + 1

    site.laptop.cli("disconnect")
    eventually(lambda: not site.laptop.running("ssh"), "the kept login to end")
    assert "no broker is running here" in site.laptop.error("ls", status=3)


def test_via_srun_which_starts_the_far_end_once_for_each_task(site):
    site.close_compute_nodes()
    job = ranks(site)
    job.says("Attach with", 4)
    via = ("--via", f"ssh login srun --jobid {job.id} --overlap")
    assert sorted(entry["rank"] for entry in site.laptop.ls(*via)) == [0, 1, 2, 3]
    said = site.laptop.cli("attach", "rank=2", *via, "-c", "print('ab' * 20_000)", "-c", "total = 5", "-c", "c")
    assert "ab" * 20_000 in said
    job.says("rank 2 got 5\n")


def test_a_far_end_inside_one_job_reaches_another_through_slurm(site):
    first = with_own_broker(site, "n1", "--cpus-per-task=4")
    first.says("Attach with")
    second = with_own_broker(site, "n2")
    second.says("Attach with")
    (port,) = [record["listens_on"].rpartition(":")[2] for record in records(site).values() if record["host"] == "n2"]
    site.n2.firewall(f"tcp dport {port} drop")
    entries = site.laptop.ls("--via", f"ssh login srun --jobid {first.id} --overlap --cpus-per-task=4")
    assert sorted(entry["host"] for entry in entries) == ["n1", "n2"]


def test_banners_do_no_harm(site):
    job = paused_on_login(site)
    site.login.write(r"echo Welcome; echo 'quota: 97%' >&2; printf '\377\033[1mno line end'", ".bashrc")
    site.laptop.start("ssh", "login", "true").says("no line end")
    said = site.laptop.run("raydbg", "attach", "step", *SSH, "-c", "total = 3", "-c", "c")
    assert "Welcome" not in said.stdout + said.stderr
    assert "rank 0 got 3" in job.finish()


def test_raydbg_off_the_remote_path_and_then_in_a_folder_with_spaces(site):
    paused_on_login(site)
    site.login.write("PATH=/nowhere", ".bashrc")
    error = site.laptop.error("ls", *SSH, status=3)
    assert "does not find raydbg" in error
    assert "--remote-command" in error

    folder = site.login.folder / "my $tools; (new)"
    folder.mkdir()
    (folder / "raydbg").symlink_to(BIN / "raydbg")
    for command in (f"'~/{folder.name}/raydbg'", f"{sys.executable} -m raydbg"):
        site.laptop.cli("connect", *SSH, "--remote-command", command)
        assert [entry["name"] for entry in site.laptop.ls()] == ["step"]


def test_two_jobs_on_one_node_keep_a_broker_each(site):
    jobs = [with_own_broker(site, "n1"), with_own_broker(site, "n1")]
    site.laptop.cli("connect", *SSH)
    entries = site.laptop.ls(wait=2)
    assert sorted((entry["host"], entry["labels"]["slurm.job_id"]) for entry in entries) == sorted(
        ("n1", job.id) for job in jobs
    )
    assert sorted(record["slurm_job"] for record in records(site).values()) == sorted(job.id for job in jobs)
    for total, job in enumerate(jobs):
        site.laptop.attach(f"slurm.job_id={job.id}", f"total = {total}", "c")
        assert f"rank 0 got {total}\n" in job.finish()


def test_stop_inside_a_job_spares_the_brokers_of_others(site):
    site.login.broker()
    job = site.sbatch("--wrap", "raydbg broker stop")
    assert "give an ID" in job.finish("FAILED")
    assert [broker["host"] for broker in json.loads(site.login.cli("broker", "list", "--json"))] == ["login"]


def test_records_of_ended_jobs_neither_slow_nor_break_ls(site):
    site.close_compute_nodes()
    ended = with_own_broker(site, "n1")
    ended.says("Attach with")
    ((file, record),) = records(site).items()
    site.n1.kill("raydbg")  # As when a node fails: the record stays.
    site.login.run("scancel", ended.id)
    ended.finish("CANCELLED")
    assert file.exists()
    for number in range(9000, 9040):  # Jobs that Slurm has forgotten.
        copy = file.with_name(f"{number}.json")
        copy.write_text(json.dumps({**record, "slurm_job": str(number)}))
        copy.chmod(0o600)

    live = with_own_broker(site, "n1")
    live.says("Attach with")
    began = time.monotonic()
    assert [entry["labels"]["slurm.job_id"] for entry in site.laptop.ls(*SSH)] == [live.id]
    assert time.monotonic() - began < 10  # One time-out for each record would take two minutes.
    assert [record["slurm_job"] for record in records(site).values()] == [live.id]


def test_a_dead_broker_is_replaced_without_step_after_step(site):
    job = with_own_broker(site, "n1")
    job.says("Attach with")
    site.n1.kill("raydbg")
    assert "only 1 of 2" in site.login.error("ls", "--wait", 2, "--timeout", 5)
    # The job's own step, one try at a hop to the dead broker, and the new broker.
    assert site.login.run("srun", f"--jobid={job.id}", "--overlap", "printenv", "SLURM_STEP_ID").stdout == "3\n"


def test_an_uplink_goes_through_a_proxy_when_it_must(site):
    need_program("tinyproxy", "tinyproxy-bin")
    site.login.broker("--port", 7677)
    site.login.firewall(f"ip saddr {ADDRESSES['n1']} tcp dport 7677 drop")
    config = site.n2.write("Port 3128\nConnectPort 7677\nBasicAuth me secret\nLogLevel Info\n", "tinyproxy.conf")
    proxy = site.n2.start("tinyproxy", "-d", "-c", config)
    proxy.says("Accepting connections")
    env = {"RAYDBG_HOME": str(site.n1.folder / "behind-proxy"), "https_proxy": "http://me:secret@n2:3128"}
    site.n1.broker("--uplink", save_address(site, "uplink"), env=env)
    job = site.n1.job(RANK, **env)
    assert site.laptop.ls(*SSH, wait=1)[0]["host"] == "n1"
    assert f"CONNECT {ADDRESSES['login']}:7677" in proxy.output
    site.laptop.cli("attach", "step", *SSH, "-c", "total = 8", "-c", "c")
    assert "rank 0 got 8" in job.finish()


def test_a_preset_proxy_does_not_break_a_direct_link(site):
    site.n2.firewall("tcp dport 3128 drop")
    site.login.broker()
    for proxy in ("http://n2:3128", "http://no-such-host:3128", "socks5://n2:1080"):
        env = {"https_proxy": proxy, "HTTPS_PROXY": proxy}
        job = site.n1.job(RANK, **env)
        assert site.n2.ls(wait=1, env=env)[0]["host"] == "n1"
        site.n2.attach("step", "total = 4", "c", env=env)
        assert "rank 0 got 4" in job.finish()


def test_dead_candidates_cost_no_time_out(site):
    site.n2.firewall("tcp dport 7000-7009 drop")
    site.login.broker("--advertise", ",".join(f"n2:{port}" for port in range(7000, 7004)))
    assert "@n2:7000,n2:7001," in site.login.address()
    timed = """
        import time, raydbg
        with raydbg.Client() as client:
            began = time.monotonic()
            print(len(client.brokers()), time.monotonic() - began)
    """
    found, seconds = site.n1.run("python", site.n1.write(timed)).stdout.split()
    assert found == "1"
    assert float(seconds) < 2  # A record's time-out is 3.


def test_advertise_names_a_published_port(site):
    site.login.firewall()
    publish = f"""
        table ip published {{
            chain inward {{ type nat hook prerouting priority -100; tcp dport 9000 dnat to {ADDRESSES["n1"]}:7677; }}
            chain outward {{ type nat hook postrouting priority 100; tcp dport 7677 masquerade; }}
        }}
    """
    site.login.run("nft", "-f", "-", input=publish)
    site.login.run("sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")
    site.n1.broker("--port", 7677, "--advertise", f"{GATE}:9000")
    job = site.n2.job(RANK)
    address = site.n1.address()
    assert "no broker answers" in site.laptop.error("ls", "--address", address.replace(f"{GATE}:9000,", ""), status=3)
    site.laptop.cli("connect", "--address", address)
    site.laptop.ls(wait=1)
    site.laptop.attach("step", "total = 6", "c")
    assert "rank 0 got 6" in job.finish()


def test_an_editor_over_ssh(site):
    job = one_rank(site)
    adapter = site.laptop.start("raydbg", "dap", "--stdio", *SSH, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    editor = Editor.through(adapter).attach()
    assert [editor.stop(), editor.step()] == [("step", 5), ("step", 6)]
    editor.value("total = 42", "repl")
    editor.ask("disconnect")
    job.says("rank 0 got 42")


def test_an_editors_breakpoint_stops_a_new_batch_job_and_spares_the_new_steps_of_an_old_one(site):
    source = RANK.replace("breakpoint()", "total += 1")
    file, hook = site.login.write(source), {"PYTHONBREAKPOINT": "raydbg.set_trace"}
    steps = f"echo waiting; until [ -e {file}.go ]; do sleep 0.1; done; srun {BIN}/python {file}"
    old = site.sbatch("--nodelist=n1", "--wrap", steps, env=hook)
    old.says("waiting")
    adapter = site.laptop.start("raydbg", "dap", "--stdio", *SSH, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    editor = Editor.through(adapter).attach(breakpoints={site.laptop.write(source): [{"line": 6}]})
    assert editor.verdicts == [[True]]
    site.login.write("", "job.py.go")
    assert "rank 0 got 11" in old.finish()
    new = site.sbatch("--nodes=2", "--ntasks-per-node=1", "--wrap", f"srun {BIN}/python {file}", env=hook)
    eventually(lambda: len(site.laptop.ls(*SSH)) == 2)
    totals = set()
    for _ in range(2):
        assert editor.stop() == ("step", 6)
        totals.add(editor.value("total"))
        editor.go()
    assert (totals, new.finish().count(" got ")) == ({"11", "12"}, 2)
