"""Breakpoints and logpoints in Ray's workers, and in code that torch.compile has compiled."""

import sys

import pytest

from tests.support import loops
from tests.support.loops import at
from tests.support.world import HOOK


@pytest.mark.ray
def test_functions_pickled_from_main_in_busy_idle_and_new_workers_and_no_other_job(on_ray):
    source = """
        import ray
        folder = os.getcwd()
        def work(who):
            return who  # The line.
        class Actor:
            def run(self, who):
                return work(who)
            def spin(self):
                while not os.path.exists(f"{folder}/next"):
                    time.sleep(0.05)
                return work("busy actor")
        ray.init()
        task, idle, busy = ray.remote(work), ray.remote(Actor).remote(), ray.remote(Actor).remote()
        ray.get([task.remote("early"), idle.run.remote("early"), busy.run.remote("early")])
        spinning = busy.spin.remote()
        say("up")
        while not os.path.exists("next"):
            time.sleep(0.05)
        results = [ray.get(spinning), ray.get(idle.run.remote("idle actor")), ray.get(task.remote("task"))]
        results += [ray.get(ray.remote(Actor).remote().run.remote("new actor"))]
        results += [ray.get(task.options(runtime_env={"env_vars": {"OWN": "1"}}).remote("new worker"))]
        wait_for_go()
        print(results)
    """
    job, client = loops.start(on_ray, source), on_ray.client()
    line, everyone = at(on_ray, "# The line."), ["busy actor", "idle actor", "task", "new actor", "new worker"]
    client.set_breakpoint(line, condition="who == 'new worker'")
    with client.log(line, "{who}") as lines:
        (on_ray.folder / "next").touch()
        (pause,) = loops.pauses(client)
        assert (pause.where, client.eval(pause.id, "who")[0].value) == (line, "'new worker'")
        client.resume("all")
        assert sorted(loops.first(lines, 5)) == sorted(everyone)
    other = on_ray.write((on_ray.folder / "job.py").read_text().replace("wait_for_go()\nprint", "print"), "b/job.py")
    assert str(everyone) in on_ray.start(sys.executable, other, env=HOOK).finish()
    client.clear("all")
    assert str(everyone) in loops.finish(on_ray, job)


@pytest.mark.torch
def test_a_line_that_torch_has_compiled_is_named_and_is_not_compiled_again(world):
    source = """
        import torch
        graphs = []
        @torch.compile(backend=lambda graph, inputs: graphs.append(graph) or graph)
        def double(x):
            return 2 * x
        double(torch.ones(1))
        say("up")
        while not is_free():
            got = double(torch.ones(1))
            time.sleep(0.01)  # After it.
        print("graphs", len(graphs))
    """
    job, client = loops.start(world, source), world.client()
    assert "inside compiled code, where it cannot fire" in world.cli("break", at(world, "return 2 * x"))
    assert loops.first(client.log(at(world, "# After it."), "{got.item()}", hits=3), 4) == ["2.0"] * 3
    assert not client.ls()
    assert "graphs 1\n" in loops.finish(world, job)
