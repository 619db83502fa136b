"""Two single-threaded actors each call the other with ray.get from inside a running method.
Each call is queued behind the method that waits for the other one.

After: https://github.com/ray-project/ray/issues/3307
"""

import time

import ray

MUST_SAY = [r"Learner|attach_buffer", r"ReplayBuffer|attach_learner", r"deadlock|cycle|circular|each other"]


@ray.remote
class Learner:
    def batch_size(self):
        return 32

    def attach_buffer(self, buffer):
        time.sleep(0.5)
        self.buffer_capacity = ray.get(buffer.capacity.remote())


@ray.remote
class ReplayBuffer:
    def capacity(self):
        return 10_000

    def attach_learner(self, learner):
        time.sleep(0.5)
        self.sample_size = ray.get(learner.batch_size.remote())


def main():
    ray.init(num_cpus=2, include_dashboard=False)
    learner, buffer = Learner.remote(), ReplayBuffer.remote()
    ray.get([learner.batch_size.remote(), buffer.capacity.remote()])
    attachments = [learner.attach_buffer.remote(buffer), buffer.attach_learner.remote(learner)]
    print("ready", flush=True)
    ray.get(attachments)


if __name__ == "__main__":
    main()
