"""Four ranks that train, with one slowdown after another planted in them. A test copies this file as its job.

Each case repeats the same few steps from the same weights, for as long as the file `hold-CASE` exists. Every repetition
must end with the same bits, whether it was profiled or not.
"""

import contextlib
import gc
import hashlib
import os
import sys
import threading
import time

import torch
import torch.distributed as dist
import torch.distributed.nn  # Imported later, it would keep the group alive until Python's exit.
from torch.utils.data import DataLoader, Dataset

RANKS, STEPS = 4, 8
IN_PLACE_OF_A_GPU = 0.02  # Four ranks share few cores here, so most of a step is a sleep.


def say(text):
    os.write(1, f"{text}\n".encode())


def augment(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sum(range(500))


def decode_image(index, seconds):
    time.sleep(seconds)
    return torch.full((16,), index / 100)


class Images(Dataset):
    def __init__(self, seconds):
        self.seconds = seconds

    def __len__(self):
        return 2 * STEPS

    def __getitem__(self, index):
        return decode_image(index, self.seconds)


def forward_pass(model, batch, seconds=IN_PLACE_OF_A_GPU):
    time.sleep(seconds)
    return model(batch).square().mean()


def write_checkpoint(tensors):
    torch.save(tensors, f"checkpoint-{os.getpid()}.pt")


def build_records(kept):
    for _ in range(3):
        kept[0] = [[] for _ in range(1000)]
        gc.collect()


def tokenize_ahead(done):
    while not done.is_set():
        sum(range(500))


def multiply(matrix):
    for _ in range(200):
        matrix @ matrix


def batches_of(case):
    seconds, workers = {"workers": (0.15, 2), "no_workers": (0.05, 0), "loader_keeps_up": (0.0, 0)}.get(case, (None, 0))
    if seconds is None:
        return [torch.full((2, 16), step / 10) for step in range(STEPS)]
    return DataLoader(
        Images(seconds), batch_size=2, num_workers=workers, multiprocessing_context="fork" if workers else None
    )


def train(case, rank, model, state):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step, batch in enumerate(batches_of(case)):
        if case == "one_rank" and rank == 2:
            augment(0.1)
        if case == "checkpoints" and rank == 0:
            write_checkpoint(state)
        if case == "garbage" and rank == 1:
            build_records(state)
        if case == "threads":
            multiply(state)
        if case == "taking_turns" and step % RANKS == rank:
            time.sleep(0.02)
        loss = forward_pass(model, batch, 0.12 if case == "one_node" and rank >= 2 else IN_PLACE_OF_A_GPU)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if case == "large_collective":
            dist.all_reduce(state)


def run_pipeline(rank, model):
    """Each rank is a stage, which the batches pass forwards and then backwards."""
    for batch in batches_of("pipeline"):
        for source, target in ((rank - 1, rank + 1), (rank + 1, rank - 1)):
            if source in range(RANKS):
                dist.recv(batch, source)
            with torch.no_grad():
                batch += forward_pass(model, batch)
                model[0].bias += batch[0]
            if target in range(RANKS):
                dist.send(batch, target)


@contextlib.contextmanager
def planted(case, rank):
    done = threading.Event()
    if case == "gil" and rank == 3:
        threading.Thread(target=tokenize_ahead, args=(done,), name="tokenizer").start()
    torch.set_num_threads(2 * os.cpu_count() if case == "threads" else 1)
    states = {
        "checkpoints": lambda: [torch.ones(1000) for _ in range(3000)],
        "garbage": lambda: [None],
        "threads": lambda: torch.ones(200, 200),
        "large_collective": lambda: torch.zeros(1_000_000),
    }
    yield states.get(case, list)()
    done.set()


def play(rank, cases):
    dist.init_process_group("gloo", rank=rank, world_size=RANKS)
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
    first_weights = {name: tensor.clone() for name, tensor in layers.state_dict().items()}
    model = torch.nn.parallel.DistributedDataParallel(layers)
    train("warming_up", rank, model, None)
    for case in cases:
        digests, is_held = set(), torch.ones(1)
        with planted(case, rank) as state:
            say(f"up {case}")
            while is_held:
                layers.load_state_dict(first_weights)
                run_pipeline(rank, layers) if case == "pipeline" else train(case, rank, model, state)
                digests.add(
                    hashlib.sha256(b"".join(p.detach().numpy().tobytes() for p in layers.parameters())).hexdigest()
                )
                is_held.fill_(os.path.exists(f"hold-{case}"))
                dist.all_reduce(is_held)
        say(f"result of {case} in rank {rank}: {sorted(digests)}")
    del model
    dist.destroy_process_group()


def on_ray(cases):
    import ray

    @ray.remote
    class Trainer:
        def fit(self, rank, folder, variables):
            os.environ.update(variables, RANK=str(rank), WORLD_SIZE=str(RANKS))
            os.chdir(folder)
            play(rank, cases)

    ray.init()
    meeting = {name: os.environ[name] for name in ("MASTER_ADDR", "MASTER_PORT", "GLOO_SOCKET_IFNAME")}
    trainers = [Trainer.remote() for _ in range(RANKS)]
    ray.get([trainer.fit.remote(rank, os.getcwd(), meeting) for rank, trainer in enumerate(trainers)])
    time.sleep(1)  # For the workers' last lines to arrive.


if __name__ == "__main__":
    if sys.argv[1] == "--ray":
        on_ray(sys.argv[2:])
    else:
        play(int(os.environ.get("RANK") or os.environ["SLURM_PROCID"]), sys.argv[1:])
