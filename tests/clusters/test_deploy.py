"""The examples in deploy/. tests/clusters/test_site.py runs the sbatch scripts."""

# ruff: noqa: F811

import configparser
import json
import re
import shlex
import shutil
import signal

import pytest
import yaml

from tests.support.site import DEPLOY, GATE, built_site, need_program, site  # noqa: F401
from tests.support.world import BIN, free_port, need

JOB = "total = 1\nbreakpoint()\nprint('total', total)\n"


def with_replacements(text, replacements):
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, str(new))
    return text


@pytest.mark.site
def test_the_nginx_example_carries_a_session_with_ca_checks_and_a_prefix(site):
    need_program("nginx", "nginx-light")
    need_program("openssl", "openssl")
    login, laptop = site.login, site.laptop
    key, certificate = login.folder / "key.pem", login.folder / "fullchain.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=ingress"
    login.run(*request.split(), "-addext", f"subjectAltName=IP:{GATE}", "-keyout", key, "-out", certificate)
    server = with_replacements((DEPLOY / "nginx/raydbg.conf").read_text(), {"/etc/nginx/tls": login.folder})
    folders = " ".join(f"{kind}_temp_path /run/tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    main = "daemon off; master_process on; pid /run/nginx.pid; error_log stderr notice; events {}"
    config = login.write(f"{main}\nhttp {{ access_log off; {folders}\n{server}}}", "nginx.conf")
    login.start("nginx", "-e", "stderr", "-c", config).says("start worker process")
    site.open_gate(443)
    login.broker("--port", 7677)
    job = site.n1.job(JOB)

    def through(url):
        return "--address", login.cli("broker", "address", "--ingress", url).strip()

    route, trust = through(f"https://{GATE}/raydbg"), {"SSL_CERT_FILE": str(certificate)}
    assert route[1].endswith(f"@{GATE}:443/raydbg#ca")
    assert "SSL_CERT_FILE" in laptop.error("ls", *route, status=3)
    assert "404" in laptop.error("ls", *through(f"https://{GATE}/other"), env=trust, status=3)
    assert "mismatch" in site.n1.error("ls", *through("https://login/raydbg"), env=trust, status=3)
    assert laptop.ls(*route, wait=1, env=trust)[0]["host"] == "n1"
    laptop.cli("attach", "all", *route, "-c", "total = 5", "-c", "c", env=trust)
    assert "total 5" in job.finish()


def test_the_systemd_unit_verifies_and_its_command_keeps_its_join_string(world):
    need(shutil.which("systemd-analyze"), "systemd-analyze: apt-get install systemd")
    port = free_port()
    text = (DEPLOY / "systemd/raydbg-broker.service").read_text()
    unit = world.write(with_replacements(text, {"%h/venv/bin": BIN, "7677": port}), "raydbg-broker.service")
    verified = world.run("systemd-analyze", "verify", "--user", unit, env={"XDG_RUNTIME_DIR": str(world.folder)})
    assert unit.name not in verified.stderr

    parsed = configparser.ConfigParser(interpolation=None)
    parsed.read(unit)
    addresses = set()
    for _ in range(2):
        broker = world.start(*shlex.split(parsed["Service"]["ExecStart"]), "--host", "127.0.0.1")
        broker.says("is ready")
        addresses.add(world.address("uplink"))
        broker.send_signal(signal.SIGTERM)
        broker.finish()
    assert len(addresses) == 1


def test_compose_publishes_one_port_and_its_broker_advertises_it(world):
    port = free_port()
    text = (DEPLOY / "docker/compose.yaml").read_text().replace("7677}:7677", f"7677}}:{port}")
    values = {"PUBLIC_HOST": "docker.example.org", "PUBLIC_PORT": "9000"}
    text = re.sub(r"\$\{(\w+):-([^}]*)\}", lambda found: values.get(found[1], found[2]), text)
    services = yaml.safe_load(text.replace("--port=7677", f"--port={port}"))["services"]
    published = [mapping for service in services.values() for mapping in service.get("ports", [])]
    assert published == [f"9000:{port}"]
    assert (DEPLOY.parent / services["job"]["command"][1].removeprefix("/opt/raydbg/")).is_file()

    world.start(*services["broker"]["command"], "--host", "127.0.0.1").says("is ready")
    (record,) = world.home.glob("brokers/*.json")  # Not dialled: those names are not this machine's.
    assert f"@broker:{port},docker.example.org:9000," in record.read_text()


def test_the_kuberay_manifest_turns_the_hook_on_in_every_pod():
    _, cluster = yaml.safe_load_all((DEPLOY / "kubernetes/raycluster.yaml").read_text())
    assert (cluster["apiVersion"], cluster["kind"]) == ("ray.io/v1", "RayCluster")
    groups = [cluster["spec"]["headGroupSpec"], *cluster["spec"]["workerGroupSpecs"]]
    variables = [container["env"][:1] for group in groups for container in group["template"]["spec"]["containers"]]
    assert variables == [[{"name": "PYTHONBREAKPOINT", "value": "raydbg.set_trace"}]] * 2


def test_template_prints_each_file(world):
    files = {file.relative_to(DEPLOY).as_posix(): file for file in DEPLOY.rglob("*") if file.is_file()}
    assert world.cli("template").split() == sorted(files)
    for name in ("slurm/srun.sbatch", "srun.sbatch", "deploy/slurm/srun.sbatch", "'SRUN.sbatch'", "srun"):
        assert world.cli("template", name) == files["slurm/srun.sbatch"].read_text()
    assert json.loads(world.cli("template", "Dockerfile", "--json"))["text"] == files["docker/Dockerfile"].read_text()
    assert world.error("template", "slurm", status=2).endswith("slurm/ray.sbatch, slurm/srun.sbatch\n")
    assert "no template" in world.error("template", "../__init__.py", status=2)
