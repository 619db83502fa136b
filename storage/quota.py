"""How much of a disk raydbg may fill with the files that it writes automatically."""

import os

FOR_SNAPSHOTS, FOR_SOURCE = 0.9, 0.1  # The shares of the quota.
_SHARE_OF_FREE_SPACE = 0.05


def room(folder: str, quota_bytes: int, used: int, share: float) -> int:
    """The bytes that one share may take in this folder, where it has `used` already."""
    disk = os.statvfs(folder)
    if disk.f_blocks:  # Some file systems report no size.
        without_ours = disk.f_bavail * disk.f_frsize + used
        quota_bytes = min(quota_bytes, int(without_ours * _SHARE_OF_FREE_SPACE / (1 + _SHARE_OF_FREE_SPACE)))
    return int(quota_bytes * share)
