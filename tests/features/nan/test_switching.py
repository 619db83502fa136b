"""The NaN check goes on and off in a running job, on whichever thread computes, and does not change the job."""

import importlib.util
import json
import re
import sys
from pathlib import Path

import pytest

from tests.support import hangs, loops, models
from tests.support.editor import Gateway
from tests.support.loops import at
from tests.support.world import eventually, need

DIVIDING = """
import numpy
def divide(name):
    while not is_free():
        numpy.zeros(2) / (0 if os.path.exists(name) else 1)  # Here.
        time.sleep(0.01)
    say(f"{name} ends with {numpy.geterr()['invalid']}")
"""


def test_numpy_stops_at_an_invalid_operation_and_still_warns(world, broker):
    source = """
        import numpy, sys
        with numpy.errstate(invalid="ignore"):
            numpy.sqrt([-1.0])
        grown = numpy.exp([1000.0])
        share = grown / grown  # Here.
        print(share, "torch" in sys.modules)
    """
    job = world.start(sys.executable, world.write(source), env={"RAYDBG_NAN": "1"})
    (pause,) = world.ls(wait=1)
    assert (pause["reason"], f"job.py:{pause['line']}") == ("nan", at(world, "# Here."))
    said = world.attach("all", "grown", "n", "share", "c")
    assert re.search(r"A NaN is made by numpy's (true_)?divide", said)
    assert "made by numpy's exp at job.py:4:\n      grown = numpy.exp([1000.0])" in said
    assert re.search(r"(?s)array\(\[inf\]\).*-> print\(share.*array\(\[nan\]\)", said)
    output = job.finish()
    assert "[nan] False" in output
    assert re.search(r"job.py:4: RuntimeWarning: overflow encountered in exp", output)
    assert re.search(r"job.py:5: RuntimeWarning: invalid value encountered in (true_)?divide", output)


@pytest.mark.parametrize("folder", ["vendor", "build/lib", "modules/py-numpy/python"])
def test_the_check_is_on_wherever_the_library_lies_and_whatever_the_jobs_functions_are_called(world, folder):
    (world.folder / folder).mkdir(parents=True)
    (world.folder / folder / "numpy").symlink_to(Path(importlib.util.find_spec("numpy").origin).parent)
    source = """
        import numpy
        print(numpy.__file__)
        def interaction():
            numpy.zeros(1) / 0
        def trace_dispatch():
            numpy.log([-1.0])
        interaction(), trace_dispatch()
    """
    output = world.job(source, RAYDBG_NAN="1", RAYDBG_TIMEOUT="1s", PYTHONPATH=str(world.folder / folder)).finish()
    assert (f"{folder}/numpy" in output, re.findall(r"paused at (\S+)", output)) == (True, ["job.py:4", "job.py:6"])


def test_a_callback_of_the_jobs_takes_the_place_of_the_check(world):
    source = """
        import numpy
        with numpy.errstate(call=print, over="call"):
            numpy.zeros(1) / 0
        earlier = numpy.seterrcall(None)
        numpy.zeros(1) / 0
        numpy.seterrcall(earlier)
        numpy.log([-1.0])
    """
    output = world.job(source, RAYDBG_NAN="1", RAYDBG_TIMEOUT="1s").finish()
    assert re.findall(r"paused at (\S+)", output) == ["job.py:7"]


def test_catch_reaches_running_waiting_and_new_threads_and_a_fork_and_clear_ends_it(world):
    source = """
        def late():
            read_the_gate()
            threading.Thread(target=divide, args=["new"], name="new").start()
            if os.fork() == 0:
                divide("forked")
                os._exit(0)
            divide("waiting")
            os.wait()
        threading.Thread(target=late, name="waiting").start()
        say("up")
        divide("running")
    """
    job, client = loops.start(world, DIVIDING, source), world.client()
    assert "1 process: on for numpy" in world.cli("catch", "nan")
    (armed,) = json.loads(world.cli("breakpoints", "--json"))
    assert (armed["kind"], armed["state"]) == ("nan", "set")
    for name in ("running", "waiting", "new", "forked"):
        (world.folder / name).touch()
    hangs.open_gate(world)
    assert {pause.where for pause in loops.pauses(client, 4)} == {at(world, "# Here.")}
    assert "NaN check" in world.cli("clear", "nan")
    client.resume("all")
    assert client.breakpoints() == client.ls() == []
    eventually(lambda: not loops.has_socket(job))
    assert loops.finish(world, job).count("ends with warn") == 4


def test_a_check_that_is_set_during_a_pause_sees_the_very_next_operation(world, broker):
    job = world.job("import numpy\nbreakpoint()\nnumpy.log([-1.0])")
    world.ls(wait=1)
    world.cli("catch", "nan")
    assert "nan" in world.cli("eval", "all", "numpy.sqrt([-1.0])"), "what the user computes does not stop"
    world.cli("continue", "all")
    assert world.ls("reason=nan", wait=1)[0]["line"] == 3
    world.cli("continue", "all")
    job.finish()


def test_the_settings_check_is_listed_and_can_be_cleared_and_a_deliberate_nan_can_be_muted(world, broker):
    source = """
        import numpy
        say("up")
        for _ in range(5):
            numpy.where(False, numpy.zeros(1) / 0, 0)  # On purpose.
        numpy.log([-1.0])  # By mistake.
        numpy.sqrt([-1.0])
    """
    job, client = loops.start(world, source, RAYDBG_NAN="on"), world.client()
    assert loops.pauses(client)[0].where == at(world, "# On purpose.")
    world.cli("continue", "all", "--mute")
    assert loops.pauses(client)[0].where == at(world, "# By mistake.")
    assert "RAYDBG_NAN's check nan of every operation" in world.cli("breakpoints")
    assert "still finds it in RAYDBG_NAN" in world.cli("clear", "all")
    client.resume("all")
    assert f"{at(world, '# On purpose.')} 4 times (muted)" in job.finish()


def test_bad_input_is_named(world):
    job = world.job("print('ran')", RAYDBG_NAN="fsat")
    assert "RAYDBG_NAN is ignored: 'fsat' is not a level of the check; write 1, fast or 0\nran" in job.finish()
    assert "'inf' is not 'nan'" in world.error("catch", "inf", status=2)
    assert "a NaN check lasts more than 0s and at most 7d" in world.error("catch", "nan", "--for", "8d", status=2)


def test_a_script_with_no_broker_gets_pdb_on_the_line_and_a_block_checks_only_itself(world):
    source = """
        import numpy, raydbg
        def work(x):
            numpy.sqrt(x)
            with raydbg.catch_nan():
                y = numpy.log(x)
            return numpy.sqrt(x), numpy.geterr()["invalid"]
        print(work(numpy.array([-1.0])))
    """
    terminal = world.terminal(sys.executable, "-W", "ignore", world.write(source))
    assert "job.py(5)work()" in terminal.shows("A NaN is made by numpy's log") + terminal.shows("(Pdb)")
    terminal.enter("p x * 3, 'y' in locals()")
    terminal.shows("(array([-3.]), False)")
    terminal.enter("c")
    terminal.shows("(array([nan]), 'warn')")


@pytest.mark.torch
def test_with_nobody_there_the_check_leaves_a_snapshot_and_the_job_resumes(world):
    job = loops.start(
        world,
        models.PRELUDE,
        models.PLANTED,
        "say('up')\nplay('log')",
        RAYDBG_NAN="1",
        RAYDBG_TIMEOUT="1s",
        **models.ON_DEVICE,
    )
    assert "log is over" in job.finish()
    assert [row["reason"] for row in json.loads(world.cli("snapshots", "--json"))] == ["nan"]
    said = world.script(
        "open", "-c", "info $inputs[1]", "-c", "$result.shape == p.shape", "-c", "up 6", "-c", "info self"
    )
    for part in (
        "found a NaN",
        "aten.mul in Net.layers.1 (Entropy)",
        "First Inf at [0, ",
        "|#",
        "\nTrue\n",
        "layers.2.bias",
    ):
        assert part in said


@pytest.mark.torch
def test_on_and_off_at_any_moment_changes_nothing_and_compiled_code_comes_back(world):
    source = """
        from torch.utils.flop_counter import FlopCounterMode
        runs = []
        def back_end(graph, inputs):
            say("compiles")
            return lambda *given: runs.append(0) or graph(*given)
        def make():
            torch.manual_seed(0)
            model = nn.Sequential(nn.Linear(8, 8), nn.Dropout(), nn.Linear(8, 8)).to(DEVICE)
            model[2].weight.register_hook(lambda grad: time.sleep(0.003))
            return model, torch.optim.Adam(model.parameters())
        def step(model, optimizer):
            model(torch.randn(2, 8, device=DEVICE)).square().sum().backward()
            optimizer.step(), optimizer.zero_grad()
            with torch.inference_mode():
                with torch.inference_mode(False):
                    time.sleep(0.003)
                time.sleep(0.003)
            with FlopCounterMode(display=False) as counter:
                time.sleep(0.003)
                torch.ones(2, 2) @ torch.ones(2, 2)
            assert counter.get_total_flops() == 16
        def train():
            (model, optimizer), steps, said = make(), 0, None
            compiled = torch.compile(nn.Tanh(), backend=back_end, fullgraph=True)
            while not is_free():
                step(model, optimizer)
                steps += 1
                runs.clear(), compiled(torch.ones(1))
                state = f"modes {torch._C._len_torch_dispatch_stack()}, compiled {len(runs)}"
                said = state if state == said else say(state) or state
            again = make()
            for _ in range(steps):
                step(*again)
            say(f"same {torch.equal(again[0][0].weight, model[0].weight)}")
        import warnings; warnings.filterwarnings("error", ".*global hooks")
        threading.Thread(target=train).start()
        say("up")
    """
    job, client = loops.start(world, models.PRELUDE, source, **models.ON_DEVICE), world.client()

    def reaches(state):
        eventually(lambda: job.poll() is not None or job.output.endswith(f"{state}\n"), lambda: job.output)

    reaches("modes 0, compiled 1")
    for _ in range(4):
        client.catch_nan()
        reaches("modes 1, compiled 0")
        client.clear("all")
        reaches("modes 0, compiled 1")
    assert job.output.count("compiles") == 1
    client.catch_nan(fast=True)
    assert "same True" in loops.finish(world, job)


@pytest.mark.torch
def test_under_lightning_the_check_stops_on_the_users_line_and_an_editor_shows_the_values(world, broker):
    source = """
        import lightning, torch
        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.net = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU())
            def training_step(self, batch, index):
                x = self.net(batch)
                entropy = x * torch.log(x)  # Here.
                return torch.nn.functional.mse_loss(entropy, batch)
            def validation_step(self, batch, index):
                self.log("loss", self.net(batch).mean())
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.1)
        options = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False)
        data = torch.utils.data.DataLoader(torch.randn(64, 4), batch_size=64)
        lightning.Trainer(accelerator="cpu", max_epochs=1, **options).fit(Model(), data, data)
    """
    need(importlib.util.find_spec("lightning"), "Lightning: pip install lightning")
    job = world.job(source, RAYDBG_NAN="1")
    assert f"job.py:{world.ls(wait=1)[0]['line']}" == at(world, "# Here.")
    assert "A NaN is made by aten.mul in Model, from inputs that have none" in world.attach("all", "detach")
    editor = Gateway(world).editor().attach({"task": "all"})
    assert editor.stop() == ("training_step", 8)
    assert {"$inputs", "$result", "x"} <= editor.variables().keys()
    assert "The last Inf from finite values was made by aten.log" in editor.console
    editor.go()
    job.finish()


@pytest.mark.ray
@pytest.mark.torch
@pytest.mark.exhaustive
def test_under_ray_train_the_guilty_worker_stops_and_diff_reads_the_others(on_ray):
    source = """
        import ray, ray.train, ray.train.torch, torch
        folder = os.getcwd()
        def train():
            rank = ray.train.get_context().get_world_rank()
            model = ray.train.torch.prepare_model(torch.nn.Linear(2, 2))
            open(f"{folder}/up-{rank}", "w").close()
            while not os.path.exists(f"{folder}/go"):
                time.sleep(0.05)
            model(torch.full((1, 2), -float(rank)).sqrt()).sum().backward()  # Here.
        scaling, run = ray.train.ScalingConfig(num_workers=2), ray.train.RunConfig(storage_path=f"{folder}/results")
        say("up")
        ray.train.torch.TorchTrainer(train, scaling_config=scaling, run_config=run).fit()
    """
    job, client = loops.start(on_ray, source, GLOO_SOCKET_IFNAME="lo"), on_ray.client()
    eventually(lambda: len([*on_ray.folder.glob("up-*")]) == 2, lambda: job.output)
    assert "ranks 0-1): on for torch" in on_ray.cli("catch", "nan").replace(" and numpy", "")
    hangs.release(on_ray)
    (pause,) = loops.pauses(client)
    assert (pause.rank, pause.where) == (1, at(on_ray, "# Here."))
    assert on_ray.cli("diff", "all", "model").startswith("All 2 parts of model are equal on ranks 0-1")
    client.clear("all")
    client.resume("all")
    job.finish()
