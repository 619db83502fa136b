"""What a client and its node agents say to each other. docs/protocol.md describes the exchange."""

import binascii
import zlib
from dataclasses import dataclass, field
from enum import Enum
from typing import Optional

from ..common import limits
from ..common.errors import ProtocolError, RaydbgError
from .codec import Message, build, load_object, message, to_json
from .ls_entry import Entry
from .messages import Group, Request
from .operations import Op
from .stacks import RayDemand
from .version import PROTOCOL_VERSION, describe_mismatch

LOCAL = "local"  # The agent group of the host at which a route ends.
DISPATCHER = "dispatcher"  # Both the agent group and the node of whoever starts the node agents.
TABLES = "its tables"  # Stands for a node's name, where a Ray driver answers for the whole cluster. It is an op too.
OTHER_RAY_JOBS = "other Ray jobs"  # The op for the tables, with the jobs that do not run.
START_BROKER = Op("start_broker", str, type(None))  # The dispatcher starts one beside the agent group of this name.
# Labels that only a node agent gives an entry.
HOOK = "raydbg.hook"  # Present if the hook is on.
PARENT = "raydbg.parent"  # The id of the listed process that started it.
ROLE = "raydbg.role"  # LAUNCHER, CHILD, or none.
LAUNCHER = "launcher"  # The process has started ranks.
CHILD = "child"  # A rank has started the process, as it does a data loader's worker.
MEETING = "raydbg.meeting"  # Equal in the ranks of one launch.
RAY_WORKER = "raydbg.ray_worker"
RAY_NODES = "raydbg.ray_nodes"  # The starts of the ids of the Ray nodes that it shares its pids with.
FORKED = "raydbg.forked"  # Present if it runs the program of the process that forked it.
OWN_PID = "raydbg.own_pid"  # The pid by which a process in a container knows itself, and Ray knows it.
HOST_RANKS = "raydbg.host_ranks"  # The ranks that were started on its host, such as 8-15, if its variables say.
NEEDS_BROKER = "raydbg.needs_broker"  # Present if it is paused, and has reached no broker.
UNREADABLE = "raydbg.unreadable"  # Present if it forbids reading its namespaces. Its id is then a random one.
RAY_NODE_CHARS = 8

IN_CONTAINER = "NODE_AGENT_IN_CONTAINER"  # A variable of a node agent that can see only one container.

_MARKER = b"raydbg-node-agent "
# Starts a line that gives one node agent the key to the requests. All node agents get the same encrypted requests.
KEY_FOR = b"key-for "
_PIECE_BYTES = 600  # srun mixes its tasks' lines if they are longer than 1,024 bytes.


@message
class Survey(Request):
    """Start node agents. The selector only spares the jobs that cannot match."""

    selector: str = "all"
    with_agents: bool = True  # Without them, all that can be asked for is a broker.
    only_at_ray_head: bool = False  # Ask a Ray cluster only from its head. Else each of its pods would ask them all.


@dataclass
class AgentOptions:
    """What a node agent is started with. These options show in `ps`."""

    agent_group: str
    slurm_jobs: list[str] = field(default_factory=list)  # Look only at these: one job, or all its components.
    other_slurm_jobs: list[str] = field(default_factory=list)  # These have node agents of their own.
    pids: str = ""  # A selector for processes that are to be listed even if they look like no job.
    ray_address: str = ""  # Be the driver that asks this cluster, and sends tasks to its other nodes.
    ray_nodes_here: list[str] = field(default_factory=list)  # That driver sends no task to these.
    only_at_ray_head: bool = False  # As in a Survey.
    public_key: str = ""  # The dispatcher's. With one, the conversation is encrypted.
    version: int = PROTOCOL_VERSION  # The dispatcher's. A node may have another raydbg.

    def check_version(self) -> None:
        if self.version != PROTOCOL_VERSION:
            raise RaydbgError(describe_mismatch("the client", self.version))


class Way(str, Enum):
    """How a node agent looks at a process's threads."""

    ANY = "any"  # Whichever disturbs it least.
    OUTSIDE = "outside"  # With py-spy, since the process does not answer.
    NATIVE = "native"  # With py-spy, C frames included.


@message
class NodeRequest(Message):
    round: int
    op: str
    argument: str = "null"  # As JSON.
    ids: Optional[list[str]] = None  # None for all that were listed.
    deadline: float = 5.0
    way: Way = Way.ANY  # For stacks and samples.
    answering: Optional[dict[str, list[str]]] = None  # By agent group: its nodes that answer, if others do not.


@dataclass
class SlurmJob:
    id: str  # As squeue shows it.
    name: str
    nodes: list[str]
    number: str = ""  # An array's task and a component have one of their own.

    @property
    def whole(self) -> str:
        """The id that the components of a heterogeneous job share. Their processes may know no other."""
        return self.id.partition("+")[0]


@dataclass
class RayProcess:
    host: str
    pid: int
    job_id: str
    name: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    is_rays_own: bool = False
    node: str = ""  # Ray's id for it. Pods with the host's network share a host name, and have the same pids.


@dataclass
class RayTask:
    """A Ray task that has not ended."""

    id: str
    name: str
    parent: str
    actor_id: str
    host: str  # These two are empty until it runs.
    pid: int
    is_on_time: bool = False  # It runs, and others of its name have taken about as long or longer.
    node: str = ""
    age: float = 0.0  # Seconds since it began to run.


@dataclass
class RayDeath:
    """A task or an actor whose process has died, for good."""

    cause: str  # "memory", "node" or "signal"
    name: str
    host: str
    pid: int
    at: float


@dataclass
class RayJob:
    """A job that has ended, or has been submitted and waits."""

    id: str  # Empty if it never called `ray.init`.
    submission: str
    name: str
    state: str  # A submitted job's status. Of any other driver, Ray knows only KILLED or ENDED.
    started_at: float
    ended_at: Optional[float] = None
    status: Optional[int] = None
    reason: str = ""
    deaths: list[RayDeath] = field(default_factory=list)


@dataclass
class RayTables:
    cluster: str  # The start of its id, as in a job's key.
    submissions: dict[str, str]  # By job id.
    processes: list[RayProcess]
    demands: list[RayDemand]
    tasks: list[RayTask]
    last_ends: dict[str, float]  # When a task of each job that did some work last ended, by job id.
    failures: dict[str, str] = field(default_factory=dict)  # By job id: a task's failure that no work has followed.
    other_jobs: list[RayJob] = field(default_factory=list)  # Only in the answer to OTHER_RAY_JOBS.


@dataclass
class NodeReport:
    """One node's answer in one round. Round 0 is the list of processes, which nobody has to ask for."""

    agent_group: str  # The node agents that one command starts: LOCAL, "job 4711" or "Ray at HOST:PORT".
    node: str
    round: int = 0
    entries: list[Entry] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # What was left out, and why.
    expect: dict[str, list[str]] = field(default_factory=dict)  # By agent group: more nodes that will answer.
    slurm_jobs: list[SlurmJob] = field(default_factory=list)
    ray: Optional[RayTables] = None
    is_partial: bool = False  # It cannot see all of its node, and its notes say so.
    # Why this node says no more. With no `node`, it is about the whole agent group; with no group either, about all.
    failure: str = ""


def is_rank(entry: Entry) -> bool:
    """Whether the process has a rank of its own. A launcher, or a rank's child, may only have inherited one."""
    return entry.rank is not None and ROLE not in entry.labels


def pack(report: NodeReport) -> bytes:
    return zlib.compress(to_json(report).encode())


def unpack(data: bytes) -> NodeReport:
    try:
        return build(NodeReport, load_object(zlib.decompressobj().decompress(data, 16 * limits.MESSAGE_BYTES)))
    except zlib.error as error:
        raise ProtocolError(f"a node agent's answer is damaged ({error})") from None


def to_lines(sender: str, data: bytes) -> list[bytes]:
    """Encode data as lines for a shared pipe.

    `sender` is any word that no other writer to that pipe uses. If `data` is encrypted, it is the public key.
    """
    start = _MARKER + sender.encode() + b" "
    pieces = [data[offset : offset + _PIECE_BYTES] for offset in range(0, len(data), _PIECE_BYTES)]
    return [start + binascii.b2a_base64(piece) for piece in (*pieces, b"")]


class LineReader:
    def __init__(self) -> None:
        self._pieces: dict[bytes, list[bytes]] = {}

    def feed(self, line: bytes) -> Optional[tuple[str, bytes]]:
        """A sender and its data, once their last line has come. Lines from anything but a node agent are skipped."""
        _, marked, rest = line.partition(_MARKER)
        sender, _, encoded = rest.partition(b" ")
        if marked and encoded.strip():
            self._pieces.setdefault(sender, []).append(encoded)
        elif marked and (pieces := self._pieces.pop(sender, None)):
            try:
                return sender.decode("ascii", "replace"), b"".join(map(binascii.a2b_base64, pieces))
            except binascii.Error:
                return None
        return None
