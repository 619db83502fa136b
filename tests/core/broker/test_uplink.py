"""Chains of brokers, and addresses, on loopback. Each broker has a home of its own, as on separate sites."""

import json
import socket

from tests.support.world import eventually, free_port, need

JOB = "value = 1\nbreakpoint()\nprint('value', value)"


def at(world, name):
    return {"RAYDBG_HOME": str(world.folder / name)}


def uplink_file(world, name):
    file = world.folder / f"{name}.address"
    file.touch(0o600)
    file.write_text(world.cli("broker", "address", "--role", "uplink", env=at(world, name)))
    return file


def test_a_chain_of_three_serves_sessions_and_survives_its_middle(world, broker):
    options = ("--port", free_port(), "--uplink", world.address("uplink"))
    middle = world.broker(*options, env=at(world, "middle"))
    world.broker(env={**at(world, "leaf"), "RAYDBG_UPLINK": str(uplink_file(world, "middle"))})
    job, session = world.session(JOB, **at(world, "leaf"))
    middle.kill()
    middle.wait()
    world.broker(*options, env=at(world, "middle"))
    assert session.run("value += 1;; p value").endswith("\n2\n")
    session.close()
    assert json.loads(world.cli("eval", "all", "value", "--json"))[0]["value"] == "2"
    world.cli("continue", "all")
    assert "value 2" in job.finish()
    eventually(lambda: world.ls() == [])


def test_a_loop_is_refused(world):
    port = free_port()
    first = world.broker("--port", port, env=at(world, "first"))
    world.broker("--uplink", uplink_file(world, "first"), env=at(world, "second"))
    first.terminate()
    first.finish()
    world.broker("--port", port, "--uplink", uplink_file(world, "second"), env=at(world, "first"))
    eventually(lambda: any("would make a loop" in process.output for process in world.processes))
    job = world.job(JOB, **at(world, "second"))
    assert len(world.ls(wait=1, env=at(world, "second"))) == 1
    world.cli("continue", "all", env=at(world, "second"))
    job.finish()


def test_a_pause_that_two_brokers_show_is_listed_and_asked_once(world, broker):
    world.broker("--uplink", world.address("uplink"))
    world.job("hits = []\nbreakpoint()")
    eventually(lambda: len(world.ls(wait=1)) == 1)
    (group,) = json.loads(world.cli("eval", "all", "hits.append(1) or hits", "--json"))
    assert (group["value"], len(group["ids"])) == ("[1]", 1)


def test_ipv6(world):
    need(socket.has_dualstack_ipv6(), "IPv6")
    world.start("raydbg", "broker", "start", "--host", "::1").says("is ready")
    assert "@[::1]:" in world.address()
    job = world.job(JOB, RAYDBG_ADDRESS=world.address("worker"))
    world.cli("attach", "--address", world.address(), "-c", "value = 6", "-c", "c")
    assert "value 6" in job.finish()


def test_a_damaged_record_does_not_hide_a_live_broker(world, broker):
    for name, text in (("cut", '{"format": 1, "addr'), ("empty", ""), ("later", json.dumps({"format": 99}))):
        (world.home / "brokers" / f"{name}.json").touch(0o600)
        (world.home / "brokers" / f"{name}.json").write_text(text)
    world.job(JOB)
    assert len(world.ls(wait=1)) == 1
    assert "cut.json is cut short or damaged; delete it" in world.run("raydbg", "ls").stderr
