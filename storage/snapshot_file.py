"""Opens a snapshot's file, which may come from anyone. It is a zip file whose members are not compressed."""

from __future__ import annotations

import io
import json
import os
import stat
import struct
import zipfile
from typing import Any, TypeVar

from ..common import limits
from ..common.errors import ProtocolError, RaydbgError
from ..protocol.codec import build
from ..protocol.features import snapshots
from ..protocol.features.snapshots import Header

T = TypeVar("T")
_DAMAGE = (zipfile.BadZipFile, struct.error, KeyError, ValueError, EOFError, RuntimeError, OverflowError, OSError)


class Unusable(RaydbgError):
    """The file is missing, damaged, too large or too new."""


class _BoundedReader(io.BufferedReader):
    """A reader that bounds each read. zipfile reads its list of members in one piece, of any size the file claims."""

    most: int | None = limits.MIB

    def read(self, size: int | None = -1) -> bytes:
        if self.most is not None and (size or 0) > self.most:
            raise ValueError("it lists too many members")
        return super().read(size)


class SnapshotFile:
    """An open snapshot file. `shown` is the name by which the user knows it. The constructor raises Unusable."""

    def __init__(self, path: str, shown: str = "") -> None:
        self.shown = shown or path
        self.size = size_of(path, self.shown)
        try:
            self._file = _BoundedReader(io.FileIO(path))
        except OSError as error:
            raise Unusable(f"cannot read {self.shown} ({error.strerror}); its owner can send you a copy") from None
        try:
            self._zip = self._open_zip()
            self.header = self._read_header()
        except BaseException:
            self._file.close()
            raise

    def close(self) -> None:
        self._file.close()

    def damaged(self) -> Unusable:
        return Unusable(f"{self.shown} is cut short or damaged; copy it again from where it was saved")

    def read(self, member: str, most: int) -> bytes:
        try:
            info = self._zip.getinfo(member)
            if info.compress_type != zipfile.ZIP_STORED or not info.compress_size == info.file_size <= self.size:
                raise self.damaged()
            if info.file_size > most:
                raise Unusable(f"{self.shown} has a part over the limit of {most:,} bytes; raydbg did not write it")
            return self._zip.read(info)
        except _DAMAGE:
            raise self.damaged() from None

    def read_json(self, member: str, most: int = snapshots.JSON_BYTES) -> Any:
        try:
            return json.loads(self.read(member, most))
        except (ValueError, RecursionError):
            raise self.damaged() from None

    def build(self, kind: type[T], fields: Any) -> T:
        try:
            return build(kind, fields)
        except ProtocolError:
            raise self.damaged() from None

    def _open_zip(self) -> zipfile.ZipFile:
        if snapshots.HEADER.encode() not in self._file.read(64):
            raise Unusable(f"{self.shown} is not a snapshot of raydbg's; list those with: raydbg snapshots")
        try:
            opened = zipfile.ZipFile(self._file)
        except _DAMAGE:
            raise self.damaged() from None
        self._file.most = None
        return opened

    def _read_header(self) -> Header:
        fields = self.read_json(snapshots.HEADER, snapshots.HEADER_BYTES)
        version = fields.get("format") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > snapshots.FORMAT:
            raise Unusable(f"{self.shown} was saved by a newer raydbg; upgrade raydbg here")
        return self.build(Header, fields)


def size_of(path: str, shown: str) -> int:
    """The file's size. Raises Unusable unless it is a plain file of a size that a snapshot can have."""
    try:
        status = os.stat(path)
    except (OSError, ValueError) as error:
        raise Unusable(f"cannot read {shown} ({getattr(error, 'strerror', error)}); check the path") from None
    if not stat.S_ISREG(status.st_mode):
        raise Unusable(f"{shown} is not a plain file; name one whose name ends in {snapshots.SUFFIX}")
    if status.st_size > snapshots.FILE_BYTES:
        most = snapshots.FILE_BYTES // limits.MIB
        raise Unusable(f"{shown} is over {most} MiB, which no snapshot is; list those with: raydbg snapshots")
    return status.st_size
