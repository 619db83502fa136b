import json
import re

import pytest

from tests.support.world import HOOK, free_port, spoil


def first_broken(world, *route, **options):
    checks = json.loads(world.cli("doctor", "--json", *route, status=1, **options))
    broken = next(check for check in checks if check["status"] == "broken")
    assert broken["mend"]
    return broken["hop"], [check["hop"] for check in checks if check["status"] == "ok"]


def test_a_working_route_passes_every_hop_on_both_sides_of_a_pipe(world, broker):
    report = world.cli("doctor", "--via", "env", env={**HOOK, "https_proxy": "http://me:secret@127.0.0.1:9"})
    hops = ["version", "pipe", "version", "hook", "proxy", "files", "threads", "record", "name", "tcp", "tls", "token"]
    assert re.findall(r"^  ok   (\w+)", report, re.MULTILINE) == [*hops, "broker"]
    assert (report.endswith("Every hop works.\n"), "secret" in report) == (True, False)


@pytest.mark.parametrize(
    ("breakage", "hop", "last_good"),
    [
        ("cut", "address", "threads"),
        ("host", "name", "address"),
        ("port", "tcp", "name"),
        ("pin", "tls", "tcp"),
        ("token", "token", "tls"),
    ],
)
def test_a_broken_address(world, broker, breakage, hop, last_good):
    address = world.address()
    address = {
        "cut": address[:-1],
        "host": address.replace("127.0.0.1", "nowhere.invalid"),
        "port": re.sub(r":\d+#", f":{free_port()}#", address),
    }.get(breakage) or spoil(address, breakage)
    broken, good = first_broken(world, "--address", address)
    assert (broken, good[-1]) == (hop, last_good)


def test_breakages_around_the_broker(world):
    assert "for a job elsewhere add --ssh" in world.cli("doctor")
    report = world.cli("doctor", "--via", "env")
    assert ("a pause gets one" in report, "no job is running" in report, "--ssh" in report) == (True, True, False)
    assert first_broken(world, "--via", "false")[0] == "pipe"
    assert first_broken(world, "--via", "env", "--remote-command", "no-raydbg-here")[0] == "remote"
    broker = world.broker()
    assert first_broken(world, env={"SLURM_JOB_ID": "7"})[0] == "hook"
    assert "First broken hop: files" in world.run("sh", "-c", "ulimit -n 100; raydbg doctor", status=1).stdout
    address = world.address()
    broker.kill()
    broker.wait()
    assert first_broken(world, "--address", address)[0] == "tcp"
    assert "a pause gets one" in world.cli("doctor")
    world.broker("--uplink", address)
    assert first_broken(world)[0] == "uplink"
    (record,) = world.home.glob("brokers/*.json")
    record.chmod(0o644)
    assert f"chmod 600 {record}" in world.cli("doctor", status=1)
