import json
import socket
import stat

import psutil

from tests.support.world import eventually, has_ended


def test_start_list_address_and_stop(world):
    assert "is ready" in world.cli("broker", "start", "--host", "127.0.0.1", "--detach")
    (listed,) = json.loads(world.cli("broker", "list", "--json"))
    assert listed["id"] in world.cli("broker", "list")
    assert f"@127.0.0.1:{listed['port']}#sha256=" in world.address()
    assert {stat.S_IMODE(file.stat().st_mode) for file in world.home.rglob("*") if file.is_file()} == {0o600}
    process = psutil.Process(listed["pid"])
    world.cli("broker", "stop")
    eventually(lambda: has_ended(process))
    assert list(world.home.glob("brokers/*")) == []
    assert "no broker is running" in world.error("broker", "stop", status=3)


def test_a_taken_port_is_named(world):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for mode in ([], ["--detach"]):
            assert f"port {port} is taken" in world.error(
                "broker", "start", "--host", "127.0.0.1", "--port", port, *mode
            )


def test_a_worker_token_cannot_list(world, broker):
    address = world.address("worker")
    assert "for the worker role" in world.error("ls", "--address", address, status=2)
    assert "refused the token" in world.error("ls", "--address", address.replace("worker.", "client."), status=3)


def test_pauses_of_two_brokers_show_together(world):
    for number in range(2):
        world.broker(env={"SLURM_JOB_ID": str(number)})
    for number in range(2):
        world.job("breakpoint()", name=f"job{number}.py", SLURM_JOB_ID=str(number))
    assert len(world.ls(wait=2)) == 2
    assert "2 brokers match" in world.error("broker", "stop")
    world.cli("broker", "stop", "--all")
    assert world.cli("broker", "list", "--json") == "[]\n"


def test_a_pause_keeps_its_id_through_a_broker_that_is_killed(world, broker):
    job, session = world.session("value = 1\nbreakpoint()\nprint('value', value)")
    broker.kill()
    world.broker()
    assert session.run("value += 1;; p value").endswith("\n2\n")
    assert [entry["id"] for entry in world.ls()] == [session.entry.id]
    session.run("c")
    assert "value 2" in job.finish()


def test_a_broker_that_has_ended_is_no_cause_for_the_doctor(world, broker):
    broker.kill()
    broker.wait()
    said = world.error("ls", status=3)
    assert ("(it has ended); the next pause gets a new one" in said, "doctor" in said) == (True, False)


def test_a_second_broker_names_the_first(world, broker):
    (first,) = json.loads(world.cli("broker", "list", "--json"))
    world.broker().says(f"also running here: {first['id']};")
    assert "also running" not in broker.output
