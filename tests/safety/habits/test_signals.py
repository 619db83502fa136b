"""raydbg's threads take none of the job's signals, and its writes raise none."""

import pytest

from tests.support.world import eventually


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGUSR1", "SIGRTMIN"])
def test_a_signal_that_the_job_holds_off_waits_for_it(visit, name):
    job = visit(f"""
        import os, signal, time
        breakpoint()
        assert signal.pthread_sigmask(signal.SIG_BLOCK, [signal.{name}]) == set()
        os.kill(os.getpid(), signal.{name})
        time.sleep(0.2)
        print(signal.sigpending() == {{signal.{name}}})
    """)
    assert job.printed == "True\n"


def test_the_jobs_handlers_and_mask_are_as_before(visit):
    job = visit(
        """
        import signal
        def state():
            handlers = [signal.getsignal(number) for number in signal.valid_signals()]
            return handlers, signal.pthread_sigmask(signal.SIG_BLOCK, ()), signal.sigpending()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG, signal.SIGPIPE])
        before = state()
        breakpoint()
        print(state() == before)
        """,
        "p state",
    )
    assert job.printed == "True\n"


def test_a_broker_that_dies_during_a_step_raises_no_sigpipe(world, broker, mode):
    job, session = world.session(
        """
        import os, signal
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        def train():
            print("training")
            while not os.path.exists("killed"):
                print("step")
            for step in range(3000):
                print("step")
        breakpoint()
        train()
        print("ok")
        """,
        **mode,
        RAYDBG_TIMEOUT="3",
    )
    session.run("n")
    session.send("n")
    job.says("training")
    broker.kill()
    broker.wait()
    (world.folder / "killed").touch()
    assert job.finish().endswith("ok\n")


def test_a_write_to_a_link_whose_far_end_has_gone_raises_no_sigpipe(visit):
    """The job's own thread does the write, where nothing blocks the signal."""
    job = visit(
        """
        import os, signal, socket, stat
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        def break_link():
            for number in map(int, os.listdir("/proc/self/fd")):
                if os.path.exists(f"/proc/self/fd/{number}") and stat.S_ISSOCK(os.fstat(number).st_mode):
                    with socket.socket(fileno=os.dup(number)) as copy:
                        copy.shutdown(socket.SHUT_WR)
        breakpoint()
        break_link()
        breakpoint()
        print("ok")
        """,
        pauses=2,
    )
    assert job.printed == "ok\n"


def test_a_stderr_that_nobody_reads_raises_no_sigpipe(world, mode):
    job = world.job(
        """
        import os, signal
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        reader, writer = os.pipe()
        os.close(reader)
        os.dup2(writer, 2)
        breakpoint()
        print("ok", signal.sigpending())
        """,
        **mode,
        RAYDBG_TIMEOUT="1",
    )
    eventually(lambda: job.poll() is not None)
    assert job.finish() == "ok set()\n"
