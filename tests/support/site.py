"""A small HPC site, with real Slurm, sshd and firewalls, in namespaces of its own.

    laptop ---- port 22 only ---- login (sshd, slurmctld) ---- n1, n2 (slurmd)

login, n1 and n2 share a home folder. One process holds the namespaces, and all that runs in them ends with
it. A test module takes both fixtures, and each test asks for `site`:

    from tests.support.site import built_site, site  # noqa: F401
"""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from .world import BIN, Process, World, eventually, need

DEPLOY = Path(__file__).parents[2] / "deploy"
ADDRESSES = {"login": "10.61.0.1", "n1": "10.61.0.11", "n2": "10.61.0.12"}
GATE = "10.62.0.1"  # The login node, as the laptop sees it.
SLURMD_PORT = 6818

_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PACKAGES = {
    "ip": "iproute2",
    "munged": "munge",
    "nft": "nftables",
    "nsenter": "util-linux",
    "sbatch": "slurm-client",
    "slurmctld": "slurmctld",
    "slurmd": "slurmd",
    "ssh": "openssh-client",
    "sshd": "openssh-server",
}
_PACKAGES_FOR_ACCOUNTING = {"mariadbd": "mariadb-server", "slurmdbd": "slurmdbd"}
_UNSHARE = ["unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--mount-proc", "--kill-child"]

# Runs as the site's process 1, in the folder of configuration files, until its stdin closes.
_INIT = f"""
set -eu
for folder in /run /dev/shm; do mount -t tmpfs site $folder; done
mkdir /run/net /run/uts /run/munge /run/sshd /run/slurm /run/tmp
for name in hosts nsswitch.conf passwd ssh; do mount --bind $name /etc/$name; done

at() {{ nsenter --net=/run/net/$1 --uts=/run/uts/$1 "${{@:2}}"; }}
for host in laptop login n1 n2; do
    touch /run/net/$host /run/uts/$host
    unshare --net=/run/net/$host --uts=/run/uts/$host hostname $host
    at $host ip link set lo up
done

plug() {{  # SWITCH HOST ADDRESS
    ip link add $1-$2 master $1 up type veth peer name $1 netns /run/net/$2
    at $2 ip address add $3/24 dev $1
    at $2 ip link set $1 up
}}
ip link add lan up type bridge
ip link add wan up type bridge
{"; ".join(f"plug lan {host} {address}" for host, address in ADDRESSES.items())}
plug wan login {GATE}
plug wan laptop 10.62.0.2

for key in host user; do ssh-keygen -q -t ed25519 -N '' -f ssh/$key; done
echo "{GATE} $(cat ssh/host.pub)" > ssh/ssh_known_hosts
at login "$(command -v sshd)" -E "$PWD/sshd.log"

install -m 600 <(head -c 128 /dev/urandom) /run/munge/key
munged --force --key-file /run/munge/key --seed-file /run/munge/seed --log-file "$PWD/munge.log"
if [[ -e slurmdbd.conf ]]; then
    mkdir /run/mysqld
    database=(--no-defaults --user=root --datadir=/run/database --innodb-log-file-size=8M)
    mariadb-install-db "${{database[@]}}" --skip-test-db
    at login mariadbd "${{database[@]}}" --socket=/run/mysqld/mysqld.sock --skip-networking &
    timeout 60 sh -c 'until [ -S /run/mysqld/mysqld.sock ]; do sleep 0.1; done'
    at login slurmdbd
    at login timeout 60 sh -c 'until sacctmgr --immediate add cluster raydbg 2>/dev/null; do sleep 0.2; done'
fi
at login slurmctld
at n1 slurmd
at n2 slurmd
echo built
read -r || true
"""

_SLURM = f"""
ClusterName=raydbg
SlurmctldHost=login
SlurmUser=root
SlurmdPort={SLURMD_PORT}
GresTypes=gpu
NodeName=n1,n2 CPUs=8 RealMemory=8000 Gres=gpu:2
DefMemPerCPU=100
PartitionName=all Nodes=n1,n2 Default=YES
PartitionName=hidden Nodes=n1,n2 Hidden=YES
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
KillWait=2
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/%n
SlurmctldPidFile=/run/slurm/login.pid
SlurmdPidFile=/run/slurm/%n.pid
SlurmctldLogFile={{etc}}/slurmctld.log
SlurmdLogFile={{etc}}/%n.log
"""

# With accounting, Slurm also measures each step's memory, and ends one that takes more than it has asked for.
_ACCOUNTING = """
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=login
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=1
JobAcctGatherParams=OverMemoryKill
"""

_SLURMDBD = """
DbdHost=login
SlurmUser=root
StorageType=accounting_storage/mysql
StorageUser=root
PidFile=/run/slurm/slurmdbd.pid
LogFile={etc}/slurmdbd.log
"""

_SSHD = """
HostKey /etc/ssh/host
AuthorizedKeysFile /etc/ssh/user.pub
StrictModes no
DisableForwarding yes
SetEnv {variables}
"""


def need_program(program, package):
    need(shutil.which(program, path=_SYSTEM_PATH), f"{program}: apt-get install {package}")


class Host(World):
    """A World whose commands run on one host. Pids that they print are the site's, not the test's."""

    def __init__(self, site, name, folder):
        super().__init__(folder)
        self.name = name
        self.home = folder / ".raydbg"
        self._site = site
        self.env = {key: value for key, value in self.env.items() if not key.lower().endswith("_proxy")}
        del self.env["RAYDBG_HOME"]
        self.env.update(site.variables)

    def command(self, *command):
        """The command line that runs `command` on this host."""
        site = ["nsenter", f"--target={self._site.pid}", "--mount", "--pid", "--ipc"]
        host = ["nsenter", f"--net=/run/net/{self.name}", f"--uts=/run/uts/{self.name}"]
        # nsenter stays as the command's parent, and Ctrl-C is not meant for it.
        inside = ["env", "--default-signal=INT", f"--chdir={self.folder}"]
        return ["env", "--ignore-signal=INT", *site, *host, *inside, *map(str, command)]

    def start(self, *command, env=None, **options):
        log = self.folder / f"{self.name}-{len(self.processes)}.log"
        self.processes.append(Process(self.command(*command), log, env=self.env | (env or {}), **options))
        return self.processes[-1]

    def run(self, *command, **options):
        return super().run(*self.command(*command), **options)

    def terminal(self, *command, env=None):
        return super().terminal(*self.command(*command), env=env)

    def broker(self, *arguments, **options):
        process = self.start("raydbg", "broker", "start", *arguments, **options)
        process.says("is ready")
        return process

    def running(self, name):
        """This host's live processes of that name."""
        net = self.run("readlink", "/proc/self/ns/net").stdout.strip()
        found = []
        for process in self._site.processes():
            with contextlib.suppress(psutil.Error, OSError):
                if process.name() == name and os.readlink(f"/proc/{process.pid}/ns/net") == net:
                    found.append(process)
        return found

    def kill(self, name):
        """Kills this host's processes of that name. One may end meanwhile, as srun's helper does with srun."""
        victims = self.running(name)
        assert victims
        for victim in victims:
            with contextlib.suppress(psutil.NoSuchProcess):
                victim.kill()

    def firewall(self, *rules):
        """Replace the nftables rules for new connections to this host. What no rule drops gets in."""
        lines = ["type filter hook input priority 0", "iif lo accept", "ct state established,related accept", *rules]
        self.run("nft", "-f", "-", input="\n".join(["flush ruleset", "table inet site { chain in {", *lines, "}\n}\n"]))


class Job:
    def __init__(self, site, number):
        self.id = number
        self._login = site.login

    @property
    def output(self):
        file = self._login.folder / f"slurm-{self.id}.out"
        return file.read_text(errors="replace") if file.exists() else ""

    @property
    def state(self):
        return self._login.run("squeue", "-h", "--states=all", "--format=%T", f"--jobs={self.id}").stdout.strip()

    def says(self, text, times=1):
        eventually(lambda: self.output.count(text) >= times, lambda: f"{text!r} in:\n{self.output}")
        return self.output

    def finish(self, state="COMPLETED"):
        eventually(lambda: not self.state.endswith("ING"), lambda: f"the end of a job that said:\n{self.output}")
        assert self.state == state, self.output
        return self.output


class Namespaces:
    """A process 1 that builds hosts in namespaces of its own, and with which all that runs in them ends."""

    def _start(self, script):
        """Run the script in the folder `self.etc`, with `self.variables`, until it says "built"."""
        need(sys.platform == "linux" and os.geteuid() == 0, "root on Linux, to build hosts in namespaces")
        need(subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode == 0, "leave to make namespaces")
        with open(self.etc / "init.log", "wb") as log:
            self._init_process = subprocess.Popen(
                [*_UNSHARE, "bash", "-c", script],
                cwd=self.etc,
                env=self.variables,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        with self._closed_on_error():
            eventually(lambda: self._init_process.poll() is not None or "built\n" in self._logs(), self._logs)
            assert self._init_process.poll() is None, self._logs()
            self.pid = psutil.Process(self._init_process.pid).children()[0].pid

    @contextlib.contextmanager
    def _closed_on_error(self):
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _logs(self):
        return "".join(f"--- {log.name}\n{log.read_text(errors='replace')}" for log in self.etc.glob("*.log"))

    def processes(self):
        """All that is alive in the namespaces, with the test's own pids."""
        namespace = os.readlink(f"/proc/{self.pid}/ns/pid")
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if os.readlink(f"/proc/{process.pid}/ns/pid") == namespace and process.status() != "zombie":
                    found.append(process)
        return found

    def close(self):
        self._init_process.stdin.close()
        self._init_process.wait()


class Site(Namespaces):
    def __init__(self, folder, *, with_accounting=False):
        for program, package in (_PACKAGES | (_PACKAGES_FOR_ACCOUNTING if with_accounting else {})).items():
            need_program(program, package)

        self.etc, shared, own = (folder / name for name in ("etc", "shared", "laptop"))
        for subfolder in (self.etc / "ssh", shared, own):
            subfolder.mkdir(parents=True)
        self.variables = {
            "PATH": f"{BIN}:{_SYSTEM_PATH}",
            "SLURM_CONF": str(self.etc / "slurm.conf"),
            "TMPDIR": "/run/tmp",
            "RAY_TMPDIR": "/run/tmp",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",  # Several nodes. No address here leads outwards.
            "RAY_memory_monitor_refresh_ms": "0",
        }
        self._configure(shared, with_accounting)
        self.laptop = Host(self, "laptop", own)
        self.login, self.n1, self.n2 = (Host(self, name, shared) for name in ADDRESSES)
        self.hosts = (self.laptop, self.login, self.n1, self.n2)
        self._jobs = []
        self._start(_INIT)
        with self._closed_on_error():
            eventually(lambda: self.login.run("sinfo", "-h", "--format=%T %D").stdout == "idle 2\n", self._logs)
            self._daemons = set(self.processes())
            self.reset()

    def _configure(self, home, with_accounting):
        names = [f"{address} {name}" for name, address in {"localhost": "127.0.0.1", **ADDRESSES}.items()]
        users = [line for line in Path("/etc/passwd").read_text().splitlines() if not line.startswith("root:")]
        files = {
            "hosts": "\n".join(names),
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files",
            "passwd": "\n".join([f"root:*:0:0::{home}:/bin/bash", *users]),
            "gres.conf": "Name=gpu File=/dev/zero\nName=gpu File=/dev/full",  # Any device will do for a GPU.
            "slurm.conf": _SLURM.format(etc=self.etc),
            "ssh/ssh_config": f"Host login\n  HostName {GATE}\n  IdentityFile /etc/ssh/user",
            "ssh/sshd_config": _SSHD.format(variables=" ".join(f'"{k}={v}"' for k, v in self.variables.items())),
        }
        if with_accounting:
            files["slurm.conf"] += _ACCOUNTING
            files["slurmdbd.conf"] = _SLURMDBD.format(etc=self.etc)
            (self.etc / "slurmdbd.conf").touch(0o600)
        for name, text in files.items():
            (self.etc / name).write_text(f"{text}\n")

    @property
    def logins(self):
        """How many times anyone has logged in with ssh."""
        return (self.etc / "sshd.log").read_text().count("Accepted publickey")

    def sbatch(self, *arguments, env=None):
        number = self.login.run("sbatch", "--parsable", *arguments, env=env).stdout.strip()
        self._jobs.append(Job(self, number))
        return self._jobs[-1]

    def close_compute_nodes(self):
        """Let the login node reach only slurmd on the compute nodes."""
        for node in (self.n1, self.n2):
            node.firewall(f"tcp dport {SLURMD_PORT} accept", f"ip saddr {ADDRESSES['login']} drop")

    def open_gate(self, *ports):
        """Let the laptop reach these ports of the login node, besides ssh."""
        self.login.firewall(*(f"tcp dport {port} accept" for port in (22, *ports)), "iifname wan drop")

    def reset(self):
        """End all that a test has started, and take back its files in RAYDBG_HOME and its firewall rules."""
        self.open_gate()
        for node in (self.n1, self.n2):
            node.firewall()
        while self._jobs:
            job = self._jobs.pop()
            print(f"--- Slurm job {job.id}\n{job.output[-5000:]}")
        self.login.run("scancel", "--user=root")
        for host in self.hosts:
            host.close()
            host.processes.clear()
        eventually(lambda: not self.login.run("squeue", "-h").stdout, "Slurm's queue to empty")
        eventually(lambda: not self._kill_strays(), "the test's processes to end")
        self.login.run("find", "/run/tmp", "/dev/shm", "-mindepth", "1", "-delete")
        for host in (self.laptop, self.login):
            shutil.rmtree(host.home, ignore_errors=True)
            (host.folder / ".bashrc").unlink(missing_ok=True)

    def _kill_strays(self):
        strays = set(self.processes()) - self._daemons
        for process in strays:
            with contextlib.suppress(psutil.Error):
                process.kill()
        return strays


@pytest.fixture(scope="module")
def built_site(tmp_path_factory):
    with contextlib.closing(Site(tmp_path_factory.mktemp("site"))) as made:
        yield made


@pytest.fixture
def site(built_site):
    yield built_site
    built_site.reset()


@pytest.fixture(scope="module")
def two_hosts(built_site):
    """A Ray cluster on the login node and n1, which Slurm knows nothing of."""
    common = ["--block", "--num-cpus=1", "--object-store-memory=100000000"]
    variables = {"GLOO_SOCKET_IFNAME": "lan", "RAY_AUTH_TOKEN": "0" * 64}
    for host in built_site.hosts:
        if host is not built_site.laptop:
            host.env.update(variables)
    built_site.login.start("ray", "start", "--head", "--include-dashboard=false", *common).says("Ray runtime started")
    built_site.n1.start("ray", "start", "--address=login:6379", *common).says("Ray runtime started")
    built_site.laptop.cli("connect", "--ssh", "login")
    yield built_site
    built_site.reset()
