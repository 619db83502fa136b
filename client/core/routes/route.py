"""A route, and the one that `raydbg connect` saves."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Sequence

from ....common.errors import BadInput, RaydbgError
from ....common.formats import unwrap
from ....protocol.address import Address
from ....storage import home
from .prefix import Prefix, words_of

MOST_FAR_ENDS = 128  # Each takes a process on this machine, and a few descriptors.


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
        if not all(words_of("--via", command) for command in self.via):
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
        return [Prefix(command, tuple(words_of("--via", command)), self.remote_command) for command in self.via]

    def save(self) -> None:
        home.write(home.path("route.json"), vars(self))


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
