"""One user's machine: a home folder, the installed command, and the processes that a test starts."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

import raydbg
from raydbg.worker_hook import FAULT_HEADING

# Seconds. Every wait in the tests is for a condition, and gives up after this long.
TIMEOUT = int(os.environ.get("TEST_TIMEOUT", "90"))
ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
_PORTS = iter(range(25000 + 500 * _WORKER, 25500 + 500 * _WORKER))
HOOK = {"PYTHONBREAKPOINT": "raydbg.set_trace"}


def eventually(condition, what="the condition", timeout=TIMEOUT):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(0.02)
    return value


def need(present, what):
    """Skip the test if the machine lacks something that it needs. In CI, fail it."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def variant(*values, **options):
    """A slow case that CI leaves out, since another case or a unit test shows the same."""
    return pytest.param(*values, marks=pytest.mark.exhaustive, **options)


def free_port():
    """A port below those that the kernel hands out, so that no other socket takes it before it is used."""
    for port in _PORTS:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no free port")


def line_of(file, text):
    (number,) = [n for n, line in enumerate(Path(file).read_text("latin-1").splitlines(), 1) if text in line]
    return number


def spoil(address, part):
    """The join string, with one digit of the token or the pin changed."""
    position = address.index("@") - 1 if part == "token" else len(address) - 1
    other_digit = "1" if address[position] == "0" else "0"
    return address[:position] + other_digit + address[position + 1 :]


def has_ended(process):
    """True if this psutil.Process has ended, which it may do between any two calls."""
    try:
        return not process.is_running() or process.status() == "zombie"
    except psutil.NoSuchProcess:
        return True


def command_of(process):
    """The process's command line, or an empty list if it has ended."""
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []


def kill_tree(pid):
    with contextlib.suppress(psutil.Error):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                process.kill()
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)


class Process(subprocess.Popen):
    def __init__(self, command, log, **options):
        self.log = log
        with open(log, "wb") as out:
            options = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": out, **options}
            super().__init__([str(word) for word in command], start_new_session=True, **options)

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def says(self, text):
        eventually(lambda: self.poll() is not None or text in self.output, lambda: f"{text!r} in:\n{self.output}")
        assert text in self.output
        return self.output

    def finish(self, status=0):
        eventually(lambda: self.poll() is not None, lambda: f"the end of a process that said:\n{self.output}")
        assert self.returncode == status, self.output
        return self.output


class World:
    def __init__(self, folder, **variables):
        self.folder = folder
        self.home = folder / "raydbg-home"
        foreign = ("RAYDBG_", "SLURM", "PYTHONBREAKPOINT", "RANK", "NO_COLOR", "COLUMNS", "RAY_ADDRESS")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        self.env.update(
            HOME=str(folder),
            RAYDBG_HOME=str(self.home),
            PATH=f"{BIN}{os.pathsep}{os.environ['PATH']}",
            PYTHONUNBUFFERED="1",
            TERM="xterm",
            # With the file below, these keep Ray off the outward address and the cloud metadata addresses.
            RAY_USAGE_STATS_ENABLED="0",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
            **variables,
        )
        (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.cleanup = contextlib.ExitStack()
        self.processes = []

    def fault_tracebacks(self):
        """The tracebacks of our own faults, which the processes print under RAYDBG_DEBUG."""
        outputs = [process.output for process in self.processes]
        return [output[output.index(FAULT_HEADING) :] for output in outputs if FAULT_HEADING in output]

    def close(self):
        self.cleanup.close()
        for record in self.home.glob("brokers/*.json"):  # Brokers that detached.
            with contextlib.suppress(psutil.Error, ValueError, KeyError, OSError):
                process = psutil.Process(json.loads(record.read_text())["pid"])
                if process.environ().get("RAYDBG_HOME") == str(self.home) and "start" in process.cmdline():
                    process.kill()
        for process in self.processes:
            if process.poll() is None:
                kill_tree(process.pid)
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            print(f"--- {' '.join(process.args)[:200]}\n{process.output[-3000:]}")

    def write(self, source, name="job.py"):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
        return file

    def start(self, *command, env=None, **options):
        log = self.folder / f"process-{len(self.processes)}.log"
        options.setdefault("cwd", self.folder)
        self.processes.append(Process(command, log, env={**self.env, **(env or {})}, **options))
        return self.processes[-1]

    def job(self, source, name="job.py", **variables):
        """Run Python source, or a file, with the hook on."""
        file = source if isinstance(source, Path) else self.write(source, name)
        return self.start(sys.executable, file, env={**HOOK, **variables})

    def run(self, *command, input="", env=None, status=0):
        done = subprocess.run(
            [str(word) for word in command],
            input=input,
            capture_output=True,
            text=True,
            env={**self.env, **(env or {})},
            cwd=self.folder,
            timeout=2 * TIMEOUT,
            start_new_session=True,
        )
        assert status in (None, done.returncode), done.stdout + done.stderr
        quotes_the_job = "open" in command or "attach" in command
        assert ("raydbg/cli/" if quotes_the_job else "Traceback") not in done.stderr, done.stderr
        return done

    def cli(self, *arguments, **options):
        return self.run("raydbg", *arguments, **options).stdout

    def error(self, *arguments, status=1, **options):
        return self.run("raydbg", *arguments, status=status, **options).stderr

    def ls(self, *arguments, wait=None, **options):
        waiting = () if wait is None else ("--wait", wait, "--timeout", TIMEOUT)
        return json.loads(self.cli("ls", "--json", *arguments, *waiting, **options))

    def attach(self, selector, *commands, **options):
        return self.script("attach", selector, *(word for command in commands for word in ("-c", command)), **options)

    def script(self, *arguments, **options):
        """All that `attach` or `open` prints for a script, as a terminal shows it. Commands may fail."""
        done = self.run("sh", "-c", 'exec raydbg "$@" --keep-going 2>&1', "sh", *arguments, status=None, **options)
        shown, has_failed, _ = done.stdout.partition("error: `")
        assert done.returncode == bool(has_failed), done.stdout
        return shown

    def broker(self, *arguments, **options):
        process = self.start("raydbg", "broker", "start", "--host", "127.0.0.1", *arguments, **options)
        process.says("is ready")
        return process

    def address(self, role="client"):
        return self.cli("broker", "address", "--role", role).strip()

    def client(self, **route):
        """A client of the Python API. It reads RAYDBG_HOME from this process's environment, which the fixtures set."""
        return self.cleanup.enter_context(raydbg.Client(**route))

    def session(self, source, **variables):
        """Start a job and attach to its first pause."""
        job = self.job(source, **variables)
        client = self.client()
        return job, client.attach(client.ls(f"pid={job.pid}", wait=1, timeout=TIMEOUT)[0])

    def terminal(self, *command, env=None):
        from .terminal import Terminal

        terminal = Terminal([str(word) for word in command], {**self.env, **(env or {})}, self.folder)
        return self.cleanup.enter_context(contextlib.closing(terminal))
