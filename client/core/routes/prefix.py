"""The command that leads to one far end, and the options that raydbg gives ssh there."""

from __future__ import annotations

import dataclasses
import hashlib
import os
import shlex
import socket

from ....common.errors import BadInput
from ....storage import home

_LOGIN_KEPT = "4h"
_LONGEST_SOCKET_FOLDER = 40  # A socket's path has about 100 bytes, and ssh adds 58.
# What decides where a login leads. ssh's own %C leaves out the alias and the proxy.
_NAMES_A_LOGIN = ("hostname", "port", "user", "proxyjump", "proxycommand", "hostkeyalias", "bindaddress")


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
        remote = [*words_of("--remote-command", self.remote_command or "raydbg"), *arguments]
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


def words_of(option: str, text: str) -> list[str]:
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
