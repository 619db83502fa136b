"""Reading the stacks of running threads, in a job whose collections let other threads run."""

from tests.support import inside


def test_a_collection_that_waits_for_a_thread_to_end_cannot_deadlock_the_reading(world):
    source = f"""
        import gc, threading
        live_frames = {inside.module("raydbg.worker_hook.support.live_frames")}
        gate = threading.Lock()
        gate.acquire()
        for _ in range(20):
            threading.Thread(target=gate.acquire, daemon=True).start()
        def start_and_end_a_thread(phase, details):
            thread = threading.Thread(target=int)
            thread.start()
            thread.join()
        gc.callbacks.append(start_and_end_a_thread)
        gc.collect()
        gc.set_threshold(10)
        stacks = live_frames.of_each_thread()
        gc.callbacks.clear()
        print(len(stacks) > 20, gc.isenabled())
    """
    assert world.job(source).finish() == "True True\n"
