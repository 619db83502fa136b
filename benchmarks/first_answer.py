"""Only the time from `raydbg attach` and from `ray debug` to a first answer. It needs no more than Ray itself.

`ray debug` starts more slowly the more of Ray's libraries are installed, so run this in more than one environment.
"""

from tests.support.cluster import Cluster

from . import debuggers, floor
from .measure import Samples, milliseconds, new_world

WHAT = "From the attach command to the first answer, warm"


def run():
    samples = Samples()
    with new_world() as world:
        world.broker()
        Cluster(world, "--num-cpus=2", "--include-dashboard=false")
        for _ in range(debuggers.ROUNDS):
            typist = floor.prompt(world)
            samples.add(WHAT, floor.WHO, "ms", typist.first_answer())
            typist.close()
            for who in ("raydbg", "Ray legacy"):
                job = debuggers.pause_a_task(world, who, Samples())
                typist = debuggers.prompt(world, who)
                samples.add(WHAT, who, "ms", typist.first_answer())
                job.terminate()
                job.wait()
                typist.close()
            samples.add(WHAT, "`ray --version`", "ms", milliseconds(world.run, "ray", "--version"))
    samples.record()
