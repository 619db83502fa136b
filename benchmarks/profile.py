"""`raydbg profile` beside py-spy run by hand: how true its shares are, what it costs the job, and how long it takes."""

import functools
import json
import re
import statistics
import sys
import time

import psutil

from raydbg.client.features.profile import asking
from tests.features.profile.support import profile, share_of
from tests.support import hangs
from tests.support.world import HOOK, free_port
from tests.unit.client.features.profile import inputs

from .measure import Samples, milliseconds, new_world
from .why import RANKS

ROUNDS, SECONDS = 5, 10
PY_SPY = ["py-spy", "record", "--idle", "--nonblocking", "--format=raw"]
# Each rank logs when each of its steps ended, and how long its parts took. Rank 1 also augments, for so many seconds.
TRAINING = """
    import json, torch, torch.distributed as dist
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    model = torch.nn.Sequential(*[torch.nn.Linear(128, 128) for _ in range(10)])
    def augment(seconds):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            sum(range(300))
    def compute():
        for _ in range(8):
            model(torch.ones(64, 128)).sum().backward()
    def exchange():
        dist.all_reduce(torch.ones(1))
    parts = {"augment": lambda: augment(float(sys.argv[1]) * dist.get_rank()), "compute": compute, "exchange": exchange}
    log = open(f"steps-{dist.get_rank()}", "w", 1)
    say("up")
    while True:
        step = {}
        for name, part in parts.items():
            began = time.time()
            part()
            step[name] = time.time() - began
        log.write(json.dumps({**step, "end": time.time()}) + "\\n")
"""
PARTS = ("augment", "compute", "exchange")


def start_training(world, seconds_of_augment):
    meeting = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
        "GLOO_SOCKET_IFNAME": "lo",
        "WORLD_SIZE": "2",
    }
    script = hangs.write(world, TRAINING)
    ranks = [
        world.start(sys.executable, script, str(seconds_of_augment), env={**HOOK, **meeting, "RANK": str(rank)})
        for rank in range(2)
    ]
    for rank in ranks:
        hangs.is_up(rank)
    time.sleep(2)
    return ranks


def steps_between(world, rank, began, ended):
    steps = map(json.loads, (world.folder / f"steps-{rank}").read_text().splitlines()[:-1])
    return [step for step in steps if began < step["end"] < ended]


def by_raydbg(world, ranks, **options):
    found = profile(world, seconds=SECONDS, **options)["processes"]
    return [{part: share_of(part, process) for part in PARTS} for process in found]


def by_hand(world, ranks, seconds=SECONDS):
    commands = [[*PY_SPY, f"--duration={seconds}", f"--pid={rank.pid}", f"--output={rank.pid}.txt"] for rank in ranks]
    for recorder in [world.start(*command) for command in commands]:
        recorder.finish()
    shares = []
    for rank in ranks:
        rows = [line.rsplit(" ", 1) for line in (world.folder / f"{rank.pid}.txt").read_text().splitlines()]
        rows = [(stack, int(count)) for stack, count in rows if "<module>" in stack]
        total = sum(count for _, count in rows)
        shares.append({part: sum(count for stack, count in rows if f";{part} (" in stack) / total for part in PARTS})
    return shares


WAYS = {
    "raydbg": by_raydbg,
    "raydbg, from inside": lambda world, ranks: by_raydbg(world, ranks, may_read=False),
    "py-spy": by_hand,
}


def accuracy(samples):
    with new_world() as world:
        ranks = start_training(world, 0.02)
        for _ in range(ROUNDS):
            for who, sample in WAYS.items():
                began = time.time()
                found, errors = sample(world, ranks), []
                for rank, shares in enumerate(found):
                    steps = steps_between(world, rank, began, time.time())
                    truth = {part: sum(step[part] for step in steps) for part in PARTS}
                    errors += [abs(shares[part] - truth[part] / sum(truth.values())) for part in PARTS]
                samples.add("The largest error among six shares", who, "points", 100 * max(errors))


def cost(samples):
    """The machine's pace swings by more than the cost, so each spell is set against the quiet ones around it."""

    def spell(action):
        began = time.time()
        action()
        steps = steps_between(world, 0, began + 1, time.time() - 0.3)  # Without the command's own start and end.
        return (steps[-1]["end"] - steps[0]["end"]) / (len(steps) - 1)

    def quiet():
        return spell(lambda: time.sleep(4))

    for what, seconds_of_augment in {"with half a core to spare": 0.02, "with no core to spare": 0}.items():
        with new_world() as world:
            ranks = start_training(world, seconds_of_augment)
            after = quiet()
            for _ in range(ROUNDS):
                for who, sample in {**WAYS, "nothing": lambda *_: time.sleep(SECONDS)}.items():
                    before, during, after = after, spell(functools.partial(sample, world, ranks)), quiet()
                    slowdown = during / statistics.fmean([before, after]) - 1
                    samples.add(f"A step while sampled, {what}", who, "%", 100 * slowdown)
                    samples.add(f"A step afterwards, {what}", who, "%", 100 * (after / before - 1))


def on_32_ranks(samples):
    with new_world() as world:
        job = world.start(sys.executable, hangs.write(world, RANKS))
        hangs.is_up(job, times=32)
        ranks = psutil.Process(job.pid).children()

        def ask():
            assert len(re.findall('"phases"', world.cli("profile", "--json", "--for", SECONDS))) >= 32

        for _ in range(ROUNDS):
            for who, action in {"raydbg": ask, "py-spy": lambda: by_hand(world, ranks)}.items():
                samples.add(
                    "32 ranks: the answer, beyond the duration", who, "s", milliseconds(action) / 1000 - SECONDS
                )


def folding(samples):
    """From the nodes' answers to the text. Each node has eight ranks, and each rank was seen in 100 of 400 stacks."""
    layers = [inputs.library("torch/nn/modules/module.py", name) for name in ("_wrapped_call_impl", "_call_impl")]

    def stack(number):
        callers = [
            frame for depth in range(6) for frame in (inputs.code(f"block{depth}", number >> (6 - depth)), *layers)
        ]
        return (inputs.MAIN, *callers, inputs.code("attend", number))

    stacks = [stack(number) for number in range(400)]
    for count in (2500, 5000, 10_000):
        ranks = []
        for number in range(count):
            wait = inputs.AUGMENT if number == 19 else inputs.ALL_REDUCE
            own = [(0.005, stacks[(7 * number + 4 * index) % 400]) for index in range(100)]
            ranks.append(
                inputs.rank(number, inputs.thread((0.5, wait), *own, running=0.5, lock=0.5), host=f"n{number // 8}")
            )
        process_list = inputs.ProcessList(ranks)
        del ranks  # The client would not have them, and they slow its garbage collector.

        def fold(process_list=process_list):
            assert [entry.rank for entry in asking.take(process_list, 0.1, with_torch=False, output=None).suspects] == [
                19
            ]

        for _ in range(3):
            samples.add(f"Folding one round of {count:,} simulated ranks", "raydbg", "s", milliseconds(fold) / 1000)


def run():
    for part in (accuracy, cost, on_32_ranks, folding):
        samples = Samples()
        part(samples)
        samples.record()
