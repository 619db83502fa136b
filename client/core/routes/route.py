"""A route, the one that `raydbg connect` saves, and the command line that opens it."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import os
import shlex
import socket
from collections.abc import Sequence

from ....common.errors import BadInput, RaydbgError
from ....common.formats import unwrap
from ....protocol.address import Address
from ....storage import home

MOST_FAR_ENDS = 128  # Each takes a process on this machine, and a few descriptors.
_LOGIN_KEPT = "4h"
_LONGEST_SOCKET_FOLDER = 40  # A socket's path has about 100 bytes, and ssh adds 58.
# What decides where a login leads. ssh's own %C leaves out the alias and the proxy.
_NAMES_A_LOGIN = ("hostname", "port", "user", "proxyjump", "proxycommand", "hostkeyalias", "bindaddress")


@dataclasses.dataclass(frozen=True)
class Route:
    """How to reach brokers. With nothing set, they are those that have records in RAYDBG_HOME."""

    address: str = dataclasses.field(default="", repr=False)
    ssh: str = ""
    via: tuple[str, ...] = ()
    pods: str = ""  # A label selector.
    namespace: str = ""  # Of those pods. By default, that of kubectl's current context.
    remote_command: str = ""

    @classmethod
    def of(
        cls,
        address: str | None = None,
        ssh: str | None = None,
        via: str | Sequence[str] | None = None,
        pods: str | None = None,
        namespace: str | None = None,
        remote_command: str | None = None,
    ) -> Route:
        """The route that a command's options, or a client's arguments, give."""
        commands = [via] if isinstance(via, str) else via or ()
        if pods is not None and not unwrap(pods):  # kubectl would take that for every pod, whoever's it is.
            raise BadInput("--pods needs a label selector, such as job-name=train")
        distinct = tuple(dict.fromkeys(filter(None, commands)))
        return cls(
            address or "", ssh or "", distinct, unwrap(pods or ""), unwrap(namespace or ""), remote_command or ""
        )

    def __post_init__(self) -> None:
        if sum(map(bool, (self.address, self.ssh, self.via, self.pods))) > 1:
            raise BadInput("give only one of --ssh, --via, --pods and --address")
        if self.ssh.startswith("-") or len(self.ssh.split()) > 1:
            raise BadInput("--ssh takes [USER@]HOST alone; for ssh options use --via 'ssh -p 2222 HOST'")
        if not all(_words("--via", command) for command in self.via):
            raise BadInput("--via needs a command, such as 'kubectl exec -i head --'")
        if len(self.via) > MOST_FAR_ENDS:
            raise BadInput(f"--via may be given at most {MOST_FAR_ENDS} times; give fewer hosts")
        if self.namespace and not self.pods:
            raise BadInput("--namespace is for --pods; with --via, put it in the kubectl command")

    @property
    def is_pipe(self) -> bool:
        return bool(self.ssh or self.via or self.pods)

    def __str__(self) -> str:
        if self.pods:
            return f"pods {self.pods}"
        if len(self.via) > 1:
            return f"{self.via[0]} and {len(self.via) - 1} more"
        if self.is_pipe:
            return self.via[0] if self.via else f"ssh {self.ssh}"
        return "the given address" if self.address else "this host"

    def options(self) -> list[str]:
        """The words that give this route on a command line. An address is a secret, and is left out."""
        given = [("--ssh", self.ssh), *(("--via", command) for command in self.via), ("--pods", self.pods)]
        given += [("--namespace", self.namespace), ("--remote-command", self.remote_command)]
        return [word for option in given if option[1] for word in option]

    def prefixes(self) -> list[Prefix]:
        """The commands that lead to the far ends. Those of pods are not known until they are looked up."""
        if self.ssh:
            return [Prefix(str(self), ("ssh", self.ssh), self.remote_command)]
        return [Prefix(command, tuple(_words("--via", command)), self.remote_command) for command in self.via]

    def save(self) -> None:
        home.write(home.path("route.json"), vars(self))


@dataclasses.dataclass(frozen=True)
class Prefix:
    """A command that runs a program at one far end."""

    text: str  # As the user would type it.
    words: tuple[str, ...]
    remote_command: str = ""

    def __str__(self) -> str:
        return self.text

    def command(self, *arguments: str) -> list[str]:
        """The local command line that runs `raydbg ARGUMENTS` at the far end."""
        remote = [*_words("--remote-command", self.remote_command or "raydbg"), *arguments]
        prefix = list(self.words)
        if not _is_ssh(prefix):
            return [os.path.expanduser(word) for word in prefix] + remote
        # ssh joins its arguments into one line for the remote shell.
        quoted = [f"~/{shlex.quote(word[2:])}" if word.startswith("~/") else shlex.quote(word) for word in remote]
        return [prefix[0], *_ssh_options(prefix), *prefix[1:], *quoted]

    def log_out(self) -> None:
        """End the ssh login that raydbg has kept open, if there is one."""
        prefix = list(self.words)
        if _is_ssh(prefix) and "ControlMaster=auto" in (options := _ssh_options(prefix)):
            _quietly([prefix[0], *options, "-O", "exit", *prefix[1:]])


def saved() -> Route | None:
    try:
        fields = home.read(home.path("route.json"))
    except FileNotFoundError:
        return None
    via = fields.get("via", "")
    texts = {field.name: str(fields[field.name]) for field in dataclasses.fields(Route) if fields.get(field.name)}
    texts.pop("via", None)
    return Route.of(via=list(map(str, via)) if isinstance(via, list) else str(via), **texts)


def forget() -> None:
    home.remove(home.path("route.json"))


def resolve(given: Route) -> Route:
    if given.address or given.is_pipe:
        return given
    if address := clients_address():
        return Route(address)
    route = saved() or given
    return dataclasses.replace(route, remote_command=given.remote_command or route.remote_command)


def clients_address() -> str:
    """RAYDBG_ADDRESS, unless it is there only for the jobs on this host."""
    return "" if workers_address() else os.environ.get("RAYDBG_ADDRESS", "").strip()


def workers_address() -> Address | None:
    """The join string in RAYDBG_ADDRESS, if it is a worker's."""
    with contextlib.suppress(RaydbgError):
        if given := os.environ.get("RAYDBG_ADDRESS", "").strip():
            address = home.load_address(given)
            return address if address.role == "worker" else None
    return None


def _words(option: str, text: str) -> list[str]:
    try:
        return shlex.split(text if os.name == "posix" else text.replace("\\", "\\\\"))
    except ValueError as error:
        raise BadInput(f"{option} cannot be split into words ({str(error).lower()}); check its quotes") from None


def _is_ssh(prefix: list[str]) -> bool:
    return bool(prefix) and os.path.basename(prefix[0]).lower() in ("ssh", "ssh.exe")


def _quietly(command: list[str]) -> str:
    import subprocess

    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def _ssh_options(prefix: list[str]) -> list[str]:
    """Share one login among commands, and notice a dead one, unless the user's own config sees to it."""
    config = dict(line.partition(" ")[::2] for line in _quietly([prefix[0], "-G", *prefix[1:]]).splitlines())
    options = ["RequestTTY=no"]
    if config.get("remotecommand"):
        options.append("RemoteCommand=none")
    if not any(word.startswith(("-L", "-R", "-D")) for word in prefix):  # The config's are for the user's own logins.
        options.append("ClearAllForwardings=yes")
    if config.get("serveraliveinterval", "0") == "0":
        options.append("ServerAliveInterval=10")
    if config.get("controlpath", "none") == "none" and (folder := _socket_folder()):
        login = [socket.gethostname(), config.get("host", prefix), *map(config.get, _NAMES_A_LOGIN)]
        name = hashlib.sha256(ascii(login).encode()).hexdigest()[:40]
        options += ["ControlMaster=auto", f"ControlPath={folder}/{name}", f"ControlPersist={_LOGIN_KEPT}"]
    return [word for option in options for word in ("-o", option)]


def _socket_folder() -> str | None:
    if os.name != "posix":  # OpenSSH for Windows cannot share a login.
        return None
    import tempfile

    own = f"raydbg-{os.getuid()}"
    for folder in (home.path("ssh"), os.path.join(tempfile.gettempdir(), own), home.temporary()):
        try:
            if len(os.fsencode(folder)) <= _LONGEST_SOCKET_FOLDER and not set(folder) & set(" %\"'"):
                home.make_folder(folder)
                if home.is_private_folder(folder):
                    return folder
        except OSError:
            continue
    return None
