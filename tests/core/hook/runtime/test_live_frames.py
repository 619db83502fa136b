"""Reading the stacks of running threads, in a job whose collections let other threads run."""

from tests.support import inside


def test_a_collection_that_waits_for_a_thread_to_end_cannot_deadlock_the_reading(world):
    source = f"""
        import gc, threading
        live_frames = {inside.module("raydbg.worker_hook.runtime.live_frames")}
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


def test_reading_the_stacks_keeps_no_frame_alive(world):
    source = f"""
        import gc, weakref
        threads = {inside.module("raydbg.worker_hook.runtime.threads")}
        gc.disable()
        class Tensor: pass
        def step():
            tensor = Tensor()
            assert threads.of_the_job()[0][1].f_code is step.__code__
            return weakref.ref(tensor)
        print(step()())
    """
    assert world.job(source).finish() == "None\n"
