"""`profile --torch` runs torch's profiler in a job, and leaves the job as it was, whatever the job does meanwhile."""

import json
import re
import sys

import pytest

from tests.support import hangs
from tests.support.world import HOOK, free_port, variant

from .support import copy_training, profile, results_in

pytestmark = pytest.mark.torch

MODEL = """
    import torch
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU()).to(os.environ.get("TEST_DEVICE", "cpu"))
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    def step(seconds=0.005):
        time.sleep(seconds)
        model(torch.ones_like(model[0].weight)).sum().backward()
        optimizer.step()
    def until_profiled():
        step()
        say("up")
        while not torch.autograd._profiler_enabled():
            step()
        for _ in range(150):  # At first, it looks only for TorchScript.
            step()
"""


def start(world, source, **variables):
    job = world.start(sys.executable, hangs.write(world, MODEL, source), env={**HOOK, **variables})
    hangs.is_up(job)
    return job


def test_the_ranks_come_in_one_trace_on_one_clock_and_end_with_the_same_bits(world):
    def run_ranks():
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "GLOO_SOCKET_IFNAME": "lo"}
        variables = [{**HOOK, **meeting, "RANK": str(rank), "WORLD_SIZE": "4"} for rank in range(4)]
        script = copy_training(world)
        return [world.start(sys.executable, script, "one_rank", "workers", env=own) for own in variables]

    hangs.hold(world, "one_rank", "workers")
    ranks = run_ranks()
    for case in ("one_rank", "workers"):  # The second forks at each epoch.
        for rank in ranks:
            hangs.is_up(rank, f"up {case}")
        found = profile(world, "--torch", "--output", f"{case}.json", seconds=3)
        assert re.search(r"torch's profiler recorded [\d,]+ events in ranks 0-3, over 3", found["text"])
        hangs.release(world, case)
    events = json.loads((world.folder / "one_rank.json").read_text())["traceEvents"]
    names = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    assert [name.partition(" on ")[0] for name in names.values()] == [f"rank {rank}" for rank in range(4)]
    # No rank can update its weights before the slow one has begun that step's all-reduce.
    starts = {
        (pid, name): [event["ts"] for event in events if (event["pid"], event["name"]) == (pid, name)]
        for pid in names
        for name in ("c10d::allreduce_", "aten::zero_", "aten::add_")
    }
    arrivals, updates = starts[3, "c10d::allreduce_"], starts[1, "aten::add_"]
    delays = sorted(
        min((update - arrival for update in updates if update > arrival), default=1e9) for arrival in arrivals
    )
    assert delays[len(delays) // 2] < 60_000  # A step takes 120,000 microseconds.
    profiled = [results_in(rank.finish()) for rank in ranks]
    assert profiled == [results_in(rank.finish()) for rank in run_ranks()]


def test_nothing_is_left_in_the_job_or_its_log_and_its_own_step_hooks_run_on(world):
    source = """
        from torch.optim import optimizer as module
        module.register_optimizer_step_post_hook(lambda *_: time.sleep(0.01))
        module.register_optimizer_step_post_hook(lambda *_: None)
        def state():
            hooks = module._global_optimizer_post_hooks, module._global_optimizer_pre_hooks
            profiler = vars(torch.autograd.profiler)
            own = torch.autograd._profiler_enabled(), sys.getprofile(), sys.gettrace(), dict(os.environ)
            own += (len(os.listdir("/proc/self/task")),)
            return [*map(dict, hooks), profiler["_enable_profiler"], profiler["_prepare_profiler"], *own]
        step()
        before = state()
        say("up")
        while not is_free():
            with torch.profiler.record_function("spans several recordings"):
                for _ in range(50):
                    step(0)
        while state() != before:  # Our last thread takes a moment to end.
            time.sleep(0.05)
        say("as before")
    """
    job = start(world, source)
    for _ in range(2):
        assert re.search(r"costliest operators: .*aten::", profile(world, "--torch", seconds=1)["text"])
    hangs.release(world)
    assert job.finish() == "up\nas before\n"


def test_a_loop_of_tiny_operators_with_no_optimizer_is_recorded_only_in_part(world):
    source = """
        say("up")
        with torch.no_grad():
            while not is_free():
                for _ in range(100):
                    model(model[0].weight)
    """
    job = start(world, source)
    text = profile(world, "--torch", seconds=5)["text"]
    assert ("stopped early in job.py" in text, "GIL" in text) == (True, False)
    hangs.release(world)
    assert job.finish() == "up\n"


CALLED_BACK = """
    class Wrapped(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, function, types, arguments=(), options=None):
            dawdle()
            with torch._C._DisableTorchDispatch():
                return function(*arguments, **(options or {}))
    def dawdle(tensor=None):
        before = starts[0]
        for _ in range(2000):
            abs(0)
        assert starts[0] == before, "the profiler was switched inside an operator"
        return tensor
    starts, enable = [0], torch._C._autograd._enable_profiler
    def count_start(*arguments):
        starts[0] += 1
        enable(*arguments)
    torch._C._autograd._enable_profiler = count_start
    wrapped = torch.ones(2).as_subclass(Wrapped)
    say("up")
    while not is_free():
        with torch.autograd.graph.saved_tensors_hooks(dawdle, dawdle):
            step(0)
        wrapped + 1
    say(starts[0] > 3)
"""


def test_it_is_never_switched_in_a_function_of_the_users_that_an_operator_calls(world):
    job = start(world, CALLED_BACK)
    assert "torch's profiler recorded" in profile(world, "--torch")["text"]
    hangs.release(world)
    assert job.finish() == "up\nTrue\n"


def test_long_calls_of_torchscript_are_not_recorded(world):
    source = """
        @torch.jit.script
        def simulate(state):
            for _ in range(100_000):
                state = state + 1
            return state
        simulate(torch.ones(1))
        say("up")
        while True:
            simulate(torch.ones(1))
    """
    start(world, source)
    assert "it makes long calls of TorchScript" in profile(world, "--torch", seconds=1)["text"]


@pytest.mark.exhaustive
def test_a_step_that_is_compiled_whole(world):
    source = """
        compiled = torch.compile(lambda: model(model[0].weight).sum(), backend="aot_eager")
        compiled()
        say("up")
        while True:
            compiled()
    """
    start(world, source)
    assert "torch's profiler recorded" in profile(world, "--torch", seconds=1)["text"]


MEANWHILE = {
    "exits": ("until_profiled(); say('done')", 0),
    "fails": ("until_profiled(); say('done'); sys.exit(3)", 3),
    "ends its thread": (
        "thread = threading.Thread(target=until_profiled); thread.start(); thread.join(); wait_for_go(); say('done')",
        0,
    ),
    "forks": (
        """
        until_profiled()
        if os.fork() == 0:
            sys.exit(torch.autograd._profiler_enabled())
        assert os.wait()[1] == 0
        say("done")
        """,
        0,
    ),
    "starts its own profiler": (
        """
        until_profiled()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as own:
            for _ in range(100):
                step()
        assert sum(event.name == "aten::relu" for event in own.events()) == 100
        say("done")
        """,
        0,
    ),
    "starts the legacy profiler": (
        """
        import warnings
        warnings.simplefilter("ignore")
        until_profiled()
        with torch.autograd.profiler_legacy.profile():
            step()
        say("done")
        """,
        0,
    ),
    "blocks until the command has ended": (
        """
        until_profiled()
        read_the_gate()
        while torch.autograd._profiler_enabled():
            step()
        say("done")
        """,
        0,
    ),
}
IN_CI = ("exits", "forks", "starts its own profiler")


@pytest.mark.parametrize("what", [what if what in IN_CI else variant(what) for what in MEANWHILE])
def test_while_it_is_recorded_the_job(world, what):
    source, status = MEANWHILE[what]
    job = start(world, source, KINETO_LOG_LEVEL="6")
    world.start("raydbg", "profile", "--torch", "--for", "2").wait(120)
    hangs.release(world)
    # Kineto writes this line whenever it is first used on another thread than the one that imported torch.
    assert re.sub(r"ERROR: External init callback .*\n", "", job.finish(status)) == "up\ndone\n"


def test_a_job_that_profiles_itself_is_left_alone(world):
    source = """
        with torch.profiler.profile(schedule=torch.profiler.schedule(wait=10**9, warmup=1, active=1)):
            say("up")
            while True:
                step()
    """
    start(world, source)
    assert "did not run in job.py" in (text := profile(world, "--torch", seconds=1)["text"])
    assert "the job uses torch's profiler itself" in text


@pytest.mark.exhaustive
def test_what_a_signal_handler_raises_while_the_profiler_stops_reaches_the_job(world):
    source = """
        import signal
        class Preempted(Exception):
            pass
        def preempt(*_):
            raise Preempted
        signal.signal(signal.SIGALRM, preempt)
        stop = torch._C._autograd._disable_profiler
        def stop_and_signal():
            torch._C._autograd._disable_profiler = stop
            result = stop()
            signal.raise_signal(signal.SIGALRM)
            return result
        torch._C._autograd._disable_profiler = stop_and_signal
        try:
            until_profiled()
            while True:
                step()
        except Preempted:
            say("saved")
        wait_for_go()
    """
    job = start(world, source)
    profile(world, "--torch")
    hangs.release(world)
    assert job.finish() == "up\nsaved\n"


@pytest.mark.exhaustive
def test_without_the_hook_it_says_so_and_still_samples(world):
    script = hangs.write(world, MODEL, "until_profiled()")
    hangs.is_up(world.start(sys.executable, script))
    text = profile(world, "--torch", seconds=1)["text"]
    assert re.search(r"did not run in job.py .*it needs the hook.*% step \(job.py", text, re.DOTALL)
