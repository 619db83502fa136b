"""The hook is loaded at a moment that the job does not choose, and that may be in the middle of a fork."""

from tests.support import inside


def test_loading_the_hook_during_a_fork_says_nothing_and_leaves_no_lock_held(world):
    job = world.job(f"""
        import os, threading
        def load():
            {inside.module("logging")}.getLogger("any")
        def load_in_background():
            thread = threading.Thread(target=load)
            thread.start()
            thread.join()
        os.register_at_fork(before=load)
        is_child = not os.fork()
        load_in_background()
        os._exit(0) if is_child else print(os.wait()[1])
    """)
    assert job.finish() == "0\n"


def test_a_fork_does_not_wait_for_a_lock_of_our_libraries(world):
    """The thread that holds the lock may be waiting for our importer, which the fork holds."""
    job = world.job(f"""
        import os, threading
        logging = {inside.module("logging")}
        held, forked = threading.Event(), threading.Event()
        def hold():
            with logging._lock:
                held.set()
                forked.wait()
        threading.Thread(target=hold).start()
        held.wait()
        if not os.fork():
            logging.getLogger("any")
            os._exit(0)
        forked.set()
        print(os.wait()[1])
    """)
    assert job.finish().endswith("0\n")


def test_threads_of_ours_that_come_and_go_cause_no_warning_of_a_fork(world):
    job = world.job(f"""
        import os, time, warnings
        threads = {inside.module("raydbg.worker_hook.runtime.threads")}
        {inside.module("raydbg.worker_hook.runtime.job_warnings")}
        warnings.simplefilter("always")
        for _ in range(300):
            threads.start(lambda: threads.start(lambda: time.sleep(0.001)))
            os.fork() or os._exit(0)
            os.wait()
    """)
    assert job.finish() == ""
