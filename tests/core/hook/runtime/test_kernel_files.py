import sys

import pytest

from raydbg.worker_hook.runtime import kernel_files


@pytest.mark.parametrize("size", [0, 5, 8 * 4096, 300_000])
def test_a_file_is_read_whole(tmp_path, size):
    data = (bytes(range(251)) * 1200)[:size]
    (tmp_path / "file").write_bytes(data)
    assert (kernel_files.read(str(tmp_path / "file")), kernel_files.read(str(tmp_path / "missing"))) == (data, b"")


def test_a_job_that_closes_everything_meanwhile_keeps_its_files(world):
    source = """
        import os, sys, threading, time
        from raydbg.worker_hook.runtime import kernel_files
        sys.setswitchinterval(1e-5)
        found, end = set(), time.monotonic() + 1
        def look():
            while time.monotonic() < end:
                found.add(kernel_files.read("/proc/meminfo")[:8])
        thread = threading.Thread(target=look)
        thread.start()
        while thread.is_alive():
            os.closerange(3, 64)
            number = os.open("data", os.O_RDWR | os.O_CREAT | os.O_TRUNC)
            assert os.write(number, b"mine") and os.pread(number, 9, 0) == b"mine"
        print(found - {b""})
    """
    assert world.run(sys.executable, world.write(source)).stdout == "{b'MemTotal'}\n"
