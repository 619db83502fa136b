import pytest

from tests.support.world import eventually

MODES = [
    pytest.param({}, id="hook"),
    pytest.param({"RAYDBG_WATCH": "1"}, id="watch", marks=pytest.mark.slow),
    pytest.param({"RAYDBG_POST_MORTEM": "1"}, id="post-mortem", marks=pytest.mark.slow),
]


@pytest.fixture(params=MODES)
def mode(request, broker):
    """The job's variables, for each way of leaving the hook on."""
    return request.param


@pytest.fixture
def visit(world, mode):
    """A function that runs a job to its end. At each of the `pauses` it attaches, runs the commands, and resumes."""

    def run(source, *commands, pauses=1, name="job.py", **variables):
        job = world.job(source, name, **mode, **variables)
        client = world.client()
        answers = []
        for _ in range(pauses):
            entries = eventually(lambda: client.ls() or job.poll() is not None, lambda: f"a pause of:\n{job.output}")
            assert entries is not True, job.output
            with client.attach(entries[0]) as session:
                assert session.run("6 * 7") == "42\n"
                answers += [session.run(command) for command in commands]
            client.resume(entries[0].id)
        assert "the job goes on" not in job.finish()
        job.answers = answers
        job.printed = "".join(line for line in job.output.splitlines(True) if not line.startswith("raydbg: "))
        return job

    return run
