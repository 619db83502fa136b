"""A Tune run of a two-worker TorchTrainer that stops trials early, with room for one trial at a time.

pip install 'ray[train]' torch
PYTHONBREAKPOINT=raydbg.set_trace python examples/tune_trials.py
# Then, in another terminal, in the same folder:
raydbg ls          # shows the trial and the rank
raydbg stacks      # shows that the next trial waits for this one's CPUs
touch stop         # has Tune stop the paused trial; the next one starts
"""

import os
import tempfile

os.environ["RAY_TRAIN_V2_ENABLED"] = "0"  # Only Train v1's trainers can be given to a Tuner.
os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = "2"
os.environ["TUNE_FORCE_TRIAL_CLEANUP_S"] = "10"  # Tune gives a busy trial, and so a paused one, 600 s to stop.

import ray
from ray import train, tune
from ray.train.torch import TorchTrainer


def train_loop(config):
    loss = 1 / config["rate"]
    train.report({"loss": loss})
    if train.get_context().get_world_rank() == 1:
        breakpoint()
    train.report({"loss": loss / 2})


class StopOnRequest(tune.schedulers.FIFOScheduler):
    """Stops running trials from outside, as HyperBand stops those that have fallen behind."""

    def choose_trial_to_run(self, tune_controller):
        if os.path.exists("stop"):
            os.remove("stop")
            for trial in tune_controller.get_trials():
                if trial.status == trial.RUNNING:
                    tune_controller.stop_trial(trial)
        return super().choose_trial_to_run(tune_controller)


if __name__ == "__main__":
    ray.init(**({} if "RAY_ADDRESS" in os.environ else {"num_cpus": 3}))
    cpus_per_worker = (ray.cluster_resources()["CPU"] - 1) // 2
    scaling = train.ScalingConfig(num_workers=2, resources_per_worker={"CPU": cpus_per_worker})
    with tempfile.TemporaryDirectory() as results:
        grid = tune.Tuner(
            TorchTrainer(train_loop, scaling_config=scaling),
            param_space={"train_loop_config": {"rate": tune.grid_search([1, 2])}},
            tune_config=tune.TuneConfig(scheduler=StopOnRequest()),
            run_config=tune.RunConfig(storage_path=results, verbose=0),
        ).fit()
        print("losses:", [result.metrics["loss"] for result in grid])
