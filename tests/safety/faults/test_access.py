"""Who gets in, what stays secret, and the limits, on a real broker."""

import contextlib
import http.client
import json
import resource
import socket
import ssl
import threading

import psutil
import pytest

from raydbg.broker import identity
from raydbg.common import limits
from raydbg.protocol import frames
from raydbg.protocol.address import parse_address
from raydbg.protocol.messages import SUBPROTOCOL
from raydbg.transport.dial import dial
from tests.support.world import TIMEOUT, command_of, eventually

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    "Sec-WebSocket-Protocol": SUBPROTOCOL,
}


def get(address, path, token=None, **headers):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with contextlib.closing(http.client.HTTPSConnection(*address.endpoints[0], context=context)) as connection:
        connection.request("GET", path, headers={**headers, **({"Authorization": f"Bearer {token}"} if token else {})})
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_every_route_with_every_token(world, broker):
    address = parse_address(world.address())
    tokens = [None, "client." + "0" * 64, *(address.for_role(role).token for role in ("worker", "uplink", "client"))]
    statuses = {
        path: [get(address, path, token, **(UPGRADE if path == "/link" else {}))[0] for token in tokens]
        for path in ("/link", "/metrics", "/healthz", "/other")
    }
    assert statuses == {
        "/link": [401, 401, 101, 101, 101],
        "/metrics": [401, 401, 403, 403, 200],
        "/healthz": [200] * 5,
        "/other": [404] * 5,
    }
    assert get(address, "/link", address.token, Origin="https://example.org", **UPGRADE)[0] == 403
    assert get(address, "/link", address.token, **{**UPGRADE, "Sec-WebSocket-Protocol": "raydbg.v0"})[0] == 426
    world.job("breakpoint()")
    world.ls(wait=1)
    metrics = get(address, "/metrics", address.token)[1].splitlines()
    assert {'raydbg_entries{state="paused"} 1', 'raydbg_refused_total{reason="token"} 4'} <= set(metrics)


def test_a_wrong_pin_sends_no_token(world):
    received = []

    def impostor():
        with contextlib.suppress(OSError), context.wrap_socket(listener.accept()[0], server_side=True) as sock:
            received.append(sock.recv(4096))

    context = identity.load_or_create().tls_context()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=impostor)
        thread.start()
        address = f"raydbg://client.{'a' * 64}@127.0.0.1:{listener.getsockname()[1]}#sha256={'b' * 64}"
        assert "no token was sent" in world.error("ls", "--address", address, status=3)
        thread.join()
    assert not any(received)


def test_no_secret_shows_and_the_log_says_who_attached(world, broker):
    address = parse_address(world.address())
    job = world.job("import logging\nlogging.basicConfig(level=0)\nbreakpoint()", RAYDBG_ADDRESS=address.reveal())
    (entry,) = world.ls(wait=1)
    client = world.terminal("raydbg", "attach", "--via", "env")
    client.prompts()
    assert get(address, "/link", address.token + "\x01")[0] in (400, 401)
    family = psutil.Process().children(recursive=True)
    texts = [job.output, broker.output, json.dumps(world.ls()), world.cli("broker", "list"), world.cli("doctor")]
    texts += [" ".join(command_of(process)) for process in family]
    assert not any(address.for_role(role).token[-20:] in text for text in texts for role in ("client", "worker"))
    (line,) = [line for line in broker.output.splitlines() if "attaches to" in line]
    assert (line[:2], world.ls()[0]["holder"] in line, entry["id"] in line) == ("20", True, True)


def test_control_codes_and_markup_from_a_job_stay_text(world, broker):
    nasty = "\x1b]0;title\x07\x1b[2J[bold]<b>\x9b1m\u202e"
    source = (
        f"import threading\ndef f(): raise ValueError({nasty!r})\nthreading.Thread(target=f, name={nasty!r}).start()"
    )
    job = world.job(source, name="\x1b[2J.py", RAYDBG_POST_MORTEM="1")
    world.ls(wait=1)
    printing = (
        ("attach", "all", "-c", f"print({nasty!r})"),
        ("eval", "all", f"type('T', (), {{'__repr__': lambda _: {nasty!r}}})()"),
    )
    texts = [world.cli("ls"), world.script(*printing[0]), world.cli(*printing[1])]
    assert all("[bold]<b>" in text for text in texts)
    notice = job.says("raydbg: ").partition("raydbg: ")[2]  # Python's own traceback comes first.
    assert not set("\x1b\x07\x9b\u202e") & set("".join([*texts, world.cli("stacks"), notice, broker.output]))


def test_files_that_others_can_read_are_refused_with_the_fix(world, broker):
    file = world.write(f"\ufeff'{world.address()}'\r\n", "my address")
    file.chmod(0o644)
    assert f"chmod 600 '{file}'" in world.error("ls", "--address", file)
    file.chmod(0o600)
    assert world.ls("--address", file) == []
    (world.home / "identity.json").chmod(0o640)
    assert "chmod 600" in world.error("broker", "start")


def test_rotation_locks_old_tokens_out_and_loses_no_pause(world):
    broker = world.broker()
    old = world.address()
    port = parse_address(old).endpoints[0].port
    job, session = world.session("x = 1\nbreakpoint()\nprint('x', x)", RAYDBG_ADDRESS=world.address("worker"))
    world.cli("broker", "rotate")
    assert "refused the token" in world.error("ls", "--address", old, status=3)
    assert session.run("x += 1;; x").endswith("2\n")
    broker.terminate()
    assert "has stopped" in broker.finish()
    assert list(world.home.glob("brokers/*")) == []
    world.broker("--port", port)
    session.run("c")
    assert "x 2" in job.finish()


@pytest.mark.slow
def test_connections_that_show_no_token_are_dropped_and_crowd_out_nobody(world):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    broker = world.start("sh", "-c", "ulimit -Sn 256; exec raydbg broker start --host 127.0.0.1")
    broker.says("is ready")
    assert psutil.Process(broker.pid).rlimit(resource.RLIMIT_NOFILE) == (hard, hard)
    endpoint = parse_address(world.address()).endpoints[0]
    with contextlib.ExitStack() as stack:
        idle = [
            stack.enter_context(socket.create_connection(endpoint, TIMEOUT)) for _ in range(limits.UNAUTHENTICATED + 50)
        ]
        assert world.ls() == []
        assert psutil.Process(broker.pid).num_fds() < limits.UNAUTHENTICATED + 25
        assert {sock.recv(1) for sock in idle} == {b""}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (bytes([frames.DATA, 0, 0, 0, 0, 127, 0, 0, 0]), "over the limit"),
        (frames.header(frames.DATA, 0, 100_000) + b"[" * 100_000, "not valid JSON"),
    ],
    ids=["size", "nesting"],
)
def test_input_past_a_limit_ends_that_link_only(world, broker, data, cause):
    _, session = world.session("breakpoint()")
    connection, mux, _, _ = dial(parse_address(world.address("worker")))
    heard = []
    mux.on_message = heard.append
    connection.write(data)

    def pump():
        connection.flush()
        for received in connection.read():
            mux.receive(received)
        return heard

    with contextlib.closing(connection):
        assert cause in eventually(pump)[0].text
    with pytest.raises(ValueError, match="at most 500,000 characters"):
        session.run("x" * 500_001)
    assert session.run("1 + 1") == "2\n"


@pytest.mark.provokes_faults
def test_threads_past_the_limit_of_pauses_do_not_stop(world, broker):
    job = world.job(
        f"""
        import threading
        threading.stack_size(1 << 19)
        for _ in range({limits.PAUSES_PER_PROCESS + 3}):
            threading.Thread(target=lambda: breakpoint()).start()
    """,
        RAYDBG_MAX_PAUSES="none",
    )
    job.says(f"{limits.PAUSES_PER_PROCESS} threads of this process are paused already")
    assert len(world.ls(wait=limits.PAUSES_PER_PROCESS)) == limits.PAUSES_PER_PROCESS
