"""Pods made of bubblewrap sandboxes, and a laptop that reaches them only through `kubectl`.

    laptop (etcd and kube-apiserver on loopback)        p1 ---- p2 ---- ...   (the laptop has no route to them)

A pod has its own network, pids, host name, /tmp and home folder, and no capabilities. It sees this machine's files
read-only, and can write to `pods.work`. No kubelet or image is involved, so `kubectl exec` is a stand-in; all else that
`kubectl` does is real. A test module takes both fixtures, and each test asks for `pods`:

    from tests.support.pods import built_pods, pods  # noqa: F401
"""

import contextlib
import json
import os
import shutil
import sys

import pytest

from .site import Host, Namespaces, need_program
from .world import BIN, HOOK, ROOT, eventually, need

_INIT = """
set -eu
mount -t tmpfs pods /run
mkdir /run/net /run/uts
touch /run/uts/laptop
unshare --uts=/run/uts/laptop hostname laptop
ip link add lan up type bridge
for host in laptop $(seq -f p%g $POD_COUNT); do
    touch /run/net/$host
    unshare --net=/run/net/$host ip link set lo up
    [ $host != laptop ] || continue
    ip link add to-$host master lan up type veth peer name eth0 netns /run/net/$host
    nsenter --net=/run/net/$host sh -c "ip address add 10.63.0.${host#p}/24 dev eth0; ip link set eth0 up"
done
echo built
read -r || true
"""

_KUBECTL = r"""#!/bin/bash
[[ " $* " == *" exec "* ]] || exec "{kubectl}" "$@"
echo "$*" >>"{etc}/execs"
while [[ $1 != -i ]]; do shift; done
pod={etc}/pods/$2
while [[ $1 != -- ]]; do shift; done
pid=$(sed -n 's/.*"child-pid": *\([0-9]*\).*/\1/p' "$pod.json" 2>/dev/null)
[[ $pid && -e /proc/$pid/ns/net ]] || {{ echo "error: unable to upgrade connection: pod does not exist" >&2; exit 1; }}
mapfile -d '' variables <"$pod.env"
exec nsenter --target "$pid" --net --pid --mount --uts --ipc --root --wd \
    setsid --wait setpriv --bounding-set=-all env -i "${{variables[@]}}" "${{@:2}}"
"""

_TOKEN = "a-token-for-the-tests"
_KUBECONFIG = {
    "apiVersion": "v1",
    "kind": "Config",
    "clusters": [{"name": "it", "cluster": {"server": "https://127.0.0.1:6443", "insecure-skip-tls-verify": True}}],
    "users": [{"name": "me", "user": {"token": _TOKEN}}],
    "contexts": [{"name": "me", "context": {"cluster": "it", "user": "me"}}],
    "current-context": "me",
}


def address_of(name):
    return f"10.63.0.{name.removeprefix('p')}"


def via(*names):
    """The options of a route into these pods."""
    return [word for name in names for word in ("--via", f"kubectl exec -i {name} --")]


class Pods(Namespaces):
    def __init__(self, folder, count=3):
        for program, package in {"bwrap": "bubblewrap", "ip": "iproute2", "openssl": "openssl"}.items():
            need_program(program, package)
        server = shutil.which("kube-apiserver")
        need(server and shutil.which("etcd"), "kube-apiserver and etcd: conda-forge's kubernetes-server and etcd")
        self.etc, self.work, own = (folder / name for name in ("etc", "work", "laptop"))
        for subfolder in (self.etc / "bin", self.etc / "pods", self.work, own):
            subfolder.mkdir(parents=True)
        kubectl = self.etc / "bin/kubectl"
        kubectl.write_text(_KUBECTL.format(kubectl=os.path.join(os.path.dirname(server), "kubectl"), etc=self.etc))
        kubectl.chmod(0o755)
        (self.etc / "kubeconfig").write_text(json.dumps(_KUBECONFIG))
        names = [f"p{number}" for number in range(1, count + 1)]
        (self.etc / "hosts").write_text("127.0.0.1 localhost\n" + "".join(f"{address_of(n)} {n}\n" for n in names))
        (self.etc / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
        self.variables = {
            "PATH": f"{kubectl.parent}:{BIN}:{os.environ['PATH']}:/usr/sbin:/sbin",
            "KUBECONFIG": str(self.etc / "kubeconfig"),
            "POD_COUNT": str(count),
        }
        self._start(_INIT)
        self.laptop, self._control_plane = Host(self, "laptop", own), Host(self, "laptop", self.etc)
        with self._closed_on_error():
            self._start_api_server()

    def _start_api_server(self):
        host = self._control_plane
        host.run("openssl", "genrsa", "-out", "accounts.key", "2048")
        host.write(f"{_TOKEN},me,me,system:masters\n", "tokens.csv")
        host.start("etcd", "--data-dir=/run/etcd")
        options = {
            "etcd-servers": "http://127.0.0.1:2379",
            "bind-address": "127.0.0.1",
            "advertise-address": "10.63.0.254",  # It refuses a loopback one. Nothing dials this.
            "endpoint-reconciler-type": "none",
            "cert-dir": "/run/certificates",
            "token-auth-file": "tokens.csv",
            "service-account-key-file": "accounts.key",
            "service-account-signing-key-file": "accounts.key",
            "service-account-issuer": "https://127.0.0.1",
            "service-cluster-ip-range": "10.64.0.0/24",
            "disable-admission-plugins": "ServiceAccount",  # No controller is there to make the accounts.
        }
        server = host.start("kube-apiserver", *(f"--{name}={value}" for name, value in options.items()))
        is_ready = "until kubectl get --raw /readyz && kubectl get namespace default; do sleep 0.3; done"
        waiting = host.start("sh", "-c", is_ready)
        eventually(lambda: waiting.poll() is not None or server.poll() is not None, lambda: server.output)
        assert server.poll() is None, server.output

    def kubectl(self, *arguments, **options):
        return self.laptop.run("kubectl", *arguments, **options)

    def declare(self, names, *, job="train", phase="Running", containers=None, namespace="default"):
        """Tell the API server of these pods, as a controller and a kubelet would."""
        items = [
            {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": name, "namespace": namespace, "labels": {"job-name": job}},
                "spec": {"containers": containers or [{"name": "train", "image": "train"}]},
                "status": {"phase": phase},
            }
            for name in names
        ]
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        self.kubectl("create", "--validate=false", "-f", "-", input=text)
        self.kubectl("replace", "--validate=false", "--subresource=status", "-f", "-", input=text)

    def start(self, name, *command, node=None, mounts=(), **variables):
        """Run the command as a pod's process 1. With `node`, it has that pod's network and name: hostNetwork."""
        node = node or name
        variables = {
            **{key: value for key, value in self.laptop.env.items() if key.startswith(("RAY_", "RAYDBG_", "PYTHON"))},
            "PATH": f"{BIN}:/usr/bin:/bin",
            "HOME": "/tmp/home",
            "KUBERNETES_SERVICE_HOST": "10.64.0.1",
            "GLOO_SOCKET_IFNAME": "eth0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",  # Several nodes. No address here leads outwards.
            "RAY_memory_monitor_refresh_ms": "0",
            **HOOK,
            **variables,
        }
        settings = [f"{key}={value}" for key, value in variables.items()]
        (self.etc / f"pods/{name}.env").write_text("".join(f"{setting}\0" for setting in settings))
        sandbox = ["bwrap", "--unshare-pid", "--as-pid-1", "--unshare-ipc", "--unshare-uts", "--hostname", node]
        sandbox += ["--cap-drop", "ALL", "--die-with-parent", "--info-fd", "3", "--ro-bind", "/", "/"]
        sandbox += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/tmp/home"]
        for folder in (ROOT, sys.prefix, sys.base_prefix):  # They may be under /tmp.
            sandbox += ["--ro-bind", folder, folder]
        for file in ("hosts", "nsswitch.conf"):
            sandbox += ["--ro-bind", self.etc / file, f"/etc/{file}"]
        sandbox += [
            "--ro-bind",
            self.laptop.folder / "ray_bootstrap_config.yaml",
            "/tmp/home/ray_bootstrap_config.yaml",
        ]
        sandbox += ["--bind", self.work, self.work, "--chdir", self.work, *mounts]
        info = self.etc / f"pods/{name}.json"
        with_info = ["sh", "-c", 'exec "$@" 3>"$0"', info, "nsenter", f"--net=/run/net/{node}"]
        process = self.laptop.start(*with_info, "env", "-i", *settings, *sandbox, *command)
        eventually(lambda: process.poll() is not None or (info.exists() and "child-pid" in info.read_text()))
        return process

    def reset(self):
        self.laptop.close()
        self.laptop.processes.clear()
        self.kubectl("delete", "pods", "--all", "--all-namespaces", "--wait=false")
        shutil.rmtree(self.laptop.home, ignore_errors=True)
        (self.etc / "execs").unlink(missing_ok=True)
        for folder in (self.work, self.etc / "pods"):
            shutil.rmtree(folder)
            folder.mkdir()


@pytest.fixture(scope="module")
def built_pods(tmp_path_factory):
    with contextlib.closing(Pods(tmp_path_factory.mktemp("pods"))) as made:
        made.laptop.env["RAYDBG_DEBUG"] = "1"
        yield made


@pytest.fixture
def pods(built_pods):
    yield built_pods
    faults = built_pods.laptop.fault_tracebacks()
    built_pods.reset()
    assert not faults, faults[0]
