"""One of the two trainers raises KeyError before it reads its streaming_split shard, and the driver never looks.
The other trainer waits for every shard's reader to start the epoch, and the driver waits for that trainer.

After: https://github.com/ray-project/ray/issues/41973
"""

import ray
import ray.data

MUST_SAY = [r"KeyError", r"split|shard"]

LEARNING_RATES = {"trainer-0": 0.01}


@ray.remote
class Trainer:
    def __init__(self, name):
        self.name = name

    def inspect(self, shard):
        return shard.world_size()

    def run_epoch(self, shard):
        learning_rate = LEARNING_RATES[self.name]
        return sum(learning_rate * batch["id"].sum() for batch in shard.iter_batches(batch_size=10))


def main():
    ray.init(num_cpus=4, include_dashboard=False)
    shards = ray.data.range(100).streaming_split(2)
    trainers = [Trainer.remote(f"trainer-{index}") for index in range(2)]
    ray.get([trainer.inspect.remote(shard) for trainer, shard in zip(trainers, shards)])
    shards[0].schema()
    epochs = [trainer.run_epoch.remote(shard) for trainer, shard in zip(trainers, shards)]
    print("ready", flush=True)
    for epoch in epochs:
        print(ray.get(epoch))


if __name__ == "__main__":
    main()
