"""Ray jobs whose environment, settings or libraries differ from the plain case."""

import json
import sys

import psutil
import pytest

from tests.support.world import eventually, free_port

pytestmark = pytest.mark.ray

JOB = """
    import os, ray
    {before}
    ray.init()
    @ray.remote(num_cpus=1, {options})
    def work(value):
        breakpoint()
        return 1 / value
    print("result", ray.get(work.remote(0)))
"""


def change_and_finish(world, job):
    world.ls(wait=1)
    world.attach("work", "value = 4", "c")
    assert "result 0.25" in job.finish()


@pytest.fixture
def no_broker(on_ray):
    for broker in json.loads(on_ray.cli("broker", "list", "--json")):
        on_ray.cli("broker", "stop", broker["id"])
        eventually(lambda broker=broker: not psutil.pid_exists(broker["pid"]))


def python_that_works_once(world):
    """Options for a Python that deletes itself, and so acts like one that a worker's node has and the head lacks."""
    file = world.write(f'#!/bin/sh\nrm "$0"\nexec {sys.executable} "$@"', "python")
    file.chmod(0o755)
    return f"runtime_env={{'py_executable': {str(file)!r}}}"


def need_py_executable():
    import ray.runtime_env

    if "py_executable" not in ray.runtime_env.RuntimeEnv.known_fields:
        pytest.skip("this Ray has no py_executable")


def test_the_first_pause_has_a_python_that_the_head_lacks(on_ray, no_broker):
    need_py_executable()
    change_and_finish(on_ray, on_ray.job(JOB.format(before="", options=python_that_works_once(on_ray))))


@pytest.mark.exhaustive
def test_a_broker_that_an_earlier_job_left_stuck_is_replaced(on_ray, no_broker):
    stuck = """
        import ray
        ray.init()
        never = {"resources": {"nothing has this": 1}, "lifetime": "detached", "name": "broker", "namespace": "raydbg"}
        ray.remote(type("Stuck", (), {})).options(**never).remote()
        ray.get_actor("broker", namespace="raydbg")
    """
    on_ray.start(sys.executable, on_ray.write(stuck, "earlier.py")).finish()
    change_and_finish(on_ray, on_ray.job(JOB.format(before="", options="")))


def test_the_variable_is_set_and_the_hook_installed_just_before_init(on_ray):
    before = "os.environ['PYTHONBREAKPOINT'] = 'raydbg.set_trace'; __import__('raydbg').install()"
    change_and_finish(on_ray, on_ray.start(sys.executable, on_ray.write(JOB.format(before=before, options=""))))


@pytest.mark.parametrize("choice", [{}, {"PYTHONBREAKPOINT": "0"}], ids=["alone", "beside another choice"])
def test_post_mortem_reaches_the_workers_with_no_hook_named(on_ray, choice):
    file = on_ray.write(JOB.format(before="", options="").replace("breakpoint()", "import sys"))
    job = on_ray.start(sys.executable, file, env={"RAYDBG_POST_MORTEM": "1", **choice})
    assert on_ray.ls(wait=1)[0]["exception"].startswith("ZeroDivisionError")
    assert f"{not choice}\n" in on_ray.attach("work", "p sys.breakpointhook.__module__ == 'raydbg'", "c")
    job.finish(1)


def test_a_driver_with_none_of_posix_hands_its_settings_on(on_ray, cluster):
    """Windows is simulated: what Python lacks there is taken away before raydbg loads."""
    driver = f"""
        import _signal, os, sys, ray.client_builder, ray.util.client.worker
        for name in ("getsid", "register_at_fork", "fork"):
            delattr(os, name)
        del _signal.SIGPIPE, _signal.pthread_sigmask
        posix = sys.modules.pop("posix")
        import raydbg.worker_hook
        sys.modules.update(posix=posix, fcntl=None, termios=None)
        raydbg.install()
        ray.init("ray://127.0.0.1:{cluster.client_port}")
        @ray.remote
        def work(value):
            breakpoint()
            return 1 / value
        print("result", ray.get(work.remote(0)))
    """
    job = on_ray.start(sys.executable, on_ray.write(driver))
    change_and_finish(on_ray, job)
    assert "the job goes on" not in job.output


def warns(world, job, text):
    (entry,) = world.ls(wait=1)
    assert text in entry["warning"]
    assert text in world.cli("ls")
    job.says(text)
    terminal = world.terminal("raydbg", "attach")
    terminal.shows(text)
    terminal.enter("c")


@pytest.mark.exhaustive
def test_a_compiled_graph_warns_of_its_time_out(on_ray):
    source = """
        import ray, ray.dag
        @ray.remote
        class Stage:
            def work(self, value):
                breakpoint()
                return value
        with ray.dag.InputNode() as first:
            graph = Stage.remote().work.bind(first).experimental_compile()
        print("result", ray.get(graph.execute(1), timeout=200))
    """
    job = on_ray.job(source)
    warns(on_ray, job, "the compiled graph fails after 10s")
    job.says("result 1")


@pytest.mark.exhaustive
def test_serve_with_user_code_on_its_main_loop_warns_of_its_health_checks(on_ray):
    from ray.serve._private import constants

    if not hasattr(constants, "RAY_SERVE_THROUGHPUT_OPTIMIZED"):
        pytest.skip("this Ray always runs user code on a thread of its own")
    job = on_ray.job(f"""
        from ray import serve
        fast = {{"runtime_env": {{"env_vars": {{"RAY_SERVE_THROUGHPUT_OPTIMIZED": "1"}}}}}}
        @serve.deployment(health_check_timeout_s=100, ray_actor_options=fast)
        class Model:
            async def __call__(self, value):
                breakpoint()
                return value
        serve.start(http_options={{"port": {free_port()}}})
        print("answer", serve.run(Model.bind()).remote(1).result())
        serve.shutdown()
    """)
    warns(on_ray, job, "Serve ends this replica in about 5m")
    assert "answer 1" in job.finish()


@pytest.mark.torch
@pytest.mark.exhaustive
def test_rllib_warns_of_its_time_out_for_samples(on_ray):
    source = """
        import gymnasium, ray
        from ray.rllib.algorithms.ppo import PPOConfig
        from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
        def make(config):
            breakpoint()
            return gymnasium.make("CartPole-v1")
        ray.init()
        ray.tune.register_env("mine", make)
        config = PPOConfig().environment("mine").env_runners(sample_timeout_s=45)
        ray.get(ray.remote(SingleAgentEnvRunner).remote(config=config, worker_index=1).ping.remote())
    """
    job = on_ray.job(source, OMP_NUM_THREADS="1")
    warns(on_ray, job, "RLlib trains on without this runner after 45s")
    job.finish()
