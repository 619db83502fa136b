"""raydbg never reads, writes or closes a descriptor that is no longer its own."""

import sys

import pytest

from tests.support.world import HOOK, eventually

# Puts one of the job's own things under every number that is open above 2, and checks that it stays untouched.
TAKES_OVER = """
    import os, socket, tempfile, time
    def thing():
        {make}
    breakpoint()
    numbers = [n for n in map(int, os.listdir("/proc/self/fd")) if n > 2 and os.path.exists(f"/proc/self/fd/{{n}}")]
    assert numbers
    things = [thing() for _ in numbers]
    for number, (near, _) in zip(numbers, things):
        os.dup2(near.fileno(), number)
    if os.fork() == 0:
        os._exit(0 if all(os.fstat(number) for number in numbers) else 1)
    assert os.wait()[1] == 0
    breakpoint()
    for number, (near, is_untouched) in zip(numbers, things):
        assert os.path.sameopenfile(number, near.fileno()) and is_untouched()
    print("ok")
"""
THINGS = {
    "file": "f = tempfile.TemporaryFile(buffering=0); f.write(b'abc'); f.seek(1); return f, lambda: f.read() == b'bc'",
    "socket": "a, b = socket.socketpair(); b.send(b'x'); a.setblocking(False); "
    "return a, lambda: a.recv(9) == b'x' and not __import__('select').select([b], [], [], 0)[0]",
}


@pytest.mark.parametrize("kind", THINGS)
def test_what_the_job_puts_under_our_numbers_is_left_alone(visit, kind):
    assert visit(TAKES_OVER.format(make=THINGS[kind]), pauses=2).printed == "ok\n"


def test_a_job_that_closes_everything_again_and_again_keeps_its_files(visit):
    job = visit(
        """
        import os, time
        breakpoint()
        end = time.monotonic() + 2.5
        while time.monotonic() < end:
            os.closerange(3, 2048)
            numbers = [os.open(f"data{n}", os.O_RDWR | os.O_CREAT | os.O_TRUNC) for n in range(4)]
            assert [os.write(n, b"mine") and os.pread(n, 99, 0) for n in numbers] == [b"mine"] * 4
        breakpoint()
        print("ok")
        """,
        pauses=2,
    )
    assert job.printed == "ok\n"


def test_files_that_get_the_standard_streams_numbers_stay_clean(world, visit):
    visit("""
        import os
        os.closerange(0, 3)
        files = [open(f"data{number}", "w+b", buffering=0) for number in range(3)]
        assert [file.fileno() for file in files] == [0, 1, 2]
        breakpoint()
    """)
    assert [file.read_bytes() for file in world.folder.glob("data?")] == [b""] * 3


def test_closed_standard_streams_stay_closed(visit):
    job = visit(
        "import os\nos.closerange(0, 3)\nbreakpoint()",
        "[os.path.exists(f'/proc/self/fd/{number}') for number in range(3)]",
    )
    assert job.answers == ["[False, False, False]\n"]


def test_the_notice_follows_a_stderr_that_was_redirected_on_purpose(world, mode):
    world.job("import os\nlog = open('log', 'w')\nos.dup2(log.fileno(), 2)\nbreakpoint()", **mode)
    world.ls(wait=1)
    eventually(lambda: "raydbg attach" in (world.folder / "log").read_text())


def test_nothing_of_ours_is_reported_as_unclosed(world, mode):
    file = world.write("breakpoint()")
    job = world.start(sys.executable, "-X", "dev", "-W", "error", file, env={**HOOK, **mode})
    job.says("Attach with")
    world.attach("all", "l", "c")
    assert job.finish().count("\n") == 1
