"""A job that gets SIGTERM, as at a preemption, writes a checkpoint, and then dies of that signal."""

import faulthandler
import hashlib
import os
import signal

import numpy as np

is_preempted = False


def on_sigterm(*_):
    global is_preempted
    is_preempted = True


signal.signal(signal.SIGTERM, on_sigterm)
faulthandler.register(signal.SIGTERM, open(os.devnull, "w"), chain=True)  # noqa: SIM115
weights, step = np.ones(2_000_000), 0
while not is_preempted:
    weights, step = np.sqrt(weights + step), step + 1
    if step == 400:
        os.kill(os.getpid(), signal.SIGTERM)
np.save("checkpoint.npy", weights)
print("result", step, hashlib.sha256(np.load("checkpoint.npy").tobytes()).hexdigest(), flush=True)
faulthandler.unregister(signal.SIGTERM)
signal.signal(signal.SIGTERM, signal.SIG_DFL)
os.kill(os.getpid(), signal.SIGTERM)
