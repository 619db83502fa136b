"""The Scorer actor pool of map_batches takes every CPU of the cluster.
The read and normalize tasks that would feed it can never be scheduled.

After: https://github.com/ray-project/ray/issues/44687
"""

import threading
import time
from pathlib import Path

import ray
import ray.data

MUST_SAY = [r"Scorer|MapWorker|actor pool", r"\bCPUs?\b", r"ReadRange|normalize|read tasks?|_map_task"]

CPUS = 2


def normalize(batch):
    return {"id": batch["id"] / 100}


class Scorer:
    def __init__(self, marker_directory):
        Path(marker_directory, f"scorer-{time.time_ns()}.up").touch()

    def __call__(self, batch):
        return {"score": batch["id"] * 0.5}


def announce_start(marker_directory):
    while len(list(marker_directory.glob("scorer-*.up"))) < CPUS:
        time.sleep(0.2)
    for marker in marker_directory.glob("scorer-*.up"):
        marker.unlink()
    print("ready", flush=True)


def main():
    ray.init(num_cpus=CPUS, include_dashboard=False)
    ray.data.DataContext.get_current().wait_for_min_actors_s = 600  # Start the whole pool before any input is read.
    threading.Thread(target=announce_start, args=(Path.cwd(),), daemon=True).start()
    rows = ray.data.range(100).map_batches(normalize, num_cpus=0.5)
    scores = rows.map_batches(
        Scorer,
        fn_constructor_args=(str(Path.cwd()),),
        compute=ray.data.ActorPoolStrategy(size=CPUS),
        num_cpus=1,
    )
    print(scores.materialize().count())


if __name__ == "__main__":
    main()
