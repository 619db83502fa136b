"""The operations of `reload` and `checkpoint`."""

from dataclasses import dataclass, field

from ..operations import Op

LARGEST_RELOAD = 400_000  # The characters of all its files together.


@dataclass
class SentFile:
    path: str  # On the client's machine.
    text: str = ""
    is_copy: bool = False  # It was found to be an edited copy of another file, though the job could import it too.


@dataclass
class Reload:
    id: str
    files: list[SentFile]
    who: str = ""
    undo: bool = False  # Take back the last reload of these files, or with none the last of all.
    undoes: str = ""  # The id of the reload to take back. A process whose last has another is left as it is.
    is_for_whole_job: bool = True  # Ray's later workers then get it too.
    is_held: bool = False  # The process is where it will be as its code changes.
    listed_ago: float = 0.0  # The seconds since the client listed the job's processes.
    summary: str = ""  # For the job's log.


@dataclass
class Changes:
    """What a reload does in one process."""

    files: list[str] = field(default_factory=list)  # The client's paths of those that this process has, or may import.
    paths: list[str] = field(default_factory=list)  # The process's own paths of those that it has loaded.
    copies: list[str] = field(default_factory=list)  # The client's paths of those that are copies; see `SentFile`.
    changed: list[str] = field(default_factory=list)  # Functions, by their qualified names.
    added: list[str] = field(default_factory=list)
    not_applied: list[str] = field(default_factory=list)  # A sentence for each.
    notes: list[str] = field(default_factory=list)
    reload: str = ""  # The id of the reload that is taken back.
    reloads: int = 0  # How many were in effect, that one included.
    has_work: bool = False  # Some function gets other code, or other lines, now or when its file is imported.
    changes_parameters: bool = False  # So that a call from the old code may fail.
    has_new_children: bool = False  # They may have started too late for the client's list.
    was_held: bool = False


PREPARE = Op("rescue.prepare", Reload, Changes)  # Changes nothing. It fails if the reload would harm the job.
COMMIT = Op("rescue.commit", Reload, Changes)
KEEP = Op("rescue.keep", Reload, str)  # In one process of the job: list its reloads, and publish them on Ray.


@dataclass
class Checkpoint:
    id: str
    folder: str
    names: list[str] = field(default_factory=list)
    leader: int = 0  # The rank that writes what all ranks have, and the checkpoint's index.
    leaders_keys: str = ""
    writers: int = 1


@dataclass
class State:
    """What one rank would save."""

    names: list[str]
    keys: str  # A digest of the names of all its parts.
    shards: str  # A digest of which shards it has. Empty if nothing is sharded.
    step: str  # Equal in ranks that have made the same updates.
    weights: str = ""  # A digest of a sample. Equal in ranks that have one model, and have made the same updates.


@dataclass
class Progress:
    written: int = 0  # Bytes.
    total: int = 0
    is_done: bool = False


READ_STATE = Op("rescue.read_state", Checkpoint, State)
MAKE_FOLDER = Op("rescue.make_folder", Checkpoint, str)  # In the leader. The result is the whole path.
WRITE = Op("rescue.write", Checkpoint, Progress)  # Starts the writing, or says how far it is.
STAY = Op("rescue.stay", float, str)  # A paused rank stays so for that many seconds, whatever its time-out.
FINISH = Op("rescue.finish", Checkpoint, int)  # In the leader: check the shards, and write the index. Gives the bytes.
