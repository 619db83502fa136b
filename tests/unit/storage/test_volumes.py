import pytest

from raydbg.storage import volumes

ROOT = "1 0 0:50 / / rw - overlay overlay rw"
DEFAULT = "/home/job/.raydbg/snapshots"
# A mount beside the container's root, the folder of the snapshots, and what must be said of them.
CASES = {
    "the image": ("", DEFAULT, "will vanish with its pod or container, since"),
    "a claim": ("2 1 8:16 / /snapshots rw - ext4 /dev/sdb rw", "/snapshots", ""),
    "beside a claim": ("2 1 8:16 / /snapshots rw - ext4 /dev/sdb rw", "/snapshots-2", "since"),
    "a claim with a space": (r"2 1 8:16 / /my\040disk rw shared:1 - ext4 /dev/sdb rw", "/my disk/a", ""),
    "a claim as the home": ("2 1 8:16 / /home/job rw - ext4 /dev/sdb rw", DEFAULT, ""),
    "a file server": ("2 1 0:60 /me /home/job rw - nfs4 server:/homes rw", DEFAULT, ""),
    "memory": ("2 1 0:61 / /home/job rw - tmpfs tmpfs rw", DEFAULT, "since"),
    "an emptyDir": ("2 1 8:1 /pods/a/volumes/kubernetes.io~empty-dir/b /out rw - xfs /dev/sda1 rw", "/out", "since"),
    "Docker's volume": ("2 1 8:1 /volumes/a/_data /home/job/.raydbg rw - xfs /dev/sda1 rw", DEFAULT, ""),
    "a folder of the node": ("2 1 8:1 /scratch/a /home/job rw - xfs /dev/sda1 rw", DEFAULT, "unless /home/job is"),
}


@pytest.mark.parametrize(("mount", "folder", "wanted"), CASES.values(), ids=CASES)
def test_which_folders_outlast_a_container(mount, folder, wanted):
    said = volumes.judge(folder, f"{ROOT}\n{mount}", is_default=folder == DEFAULT)
    assert (wanted in said, bool(said)) == (True, bool(wanted))
