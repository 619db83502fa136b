"""The command that `raydbg memory` prints leads to the very value that it has named."""

import shlex

import pytest

from tests.support import hangs

from .support import LEAK, memory

SHADOWED = """
    def step():
        kept = ["the step's own"]
        time.sleep(0.02)
        return b"x" * 200_000
    kept = []
    say("up")
    for _ in range(6000):
        kept.append(step())
"""
ONE_THREAD_OF_THREE = """
    def work(leaks):
        kept = []
        leak(kept) if leaks else time.sleep(99)
    for name in "abc":
        threading.Thread(target=work, args=(name == "b",), name=name).start()
"""
# Only a library's frame has the model, and the user's own frames last for a moment.
IN_A_LIBRARY = """
    os.mkdir("site-packages"), sys.path.append(os.path.abspath("site-packages"))
    with open("site-packages/trainer.py", "w") as file:
        file.write("import time\\ndef fit(model):\\n for _ in range(6000): model.step(), time.sleep(0.02)")
    import trainer
    class Model:
        def __init__(self):
            self.kept = []
        def step(self):
            self.kept.append(b"x" * 200_000)
    say("up")
    trainer.fit(Model())
"""


@pytest.mark.parametrize(
    ("source", "named"),
    [
        (SHADOWED, "`kept` holds"),
        (ONE_THREAD_OF_THREE, "`kept` in work of the thread b holds"),
        (IN_A_LIBRARY, "`model.kept` in fit holds"),
    ],
    ids=["shadowed", "one_thread_of_three", "in_a_library"],
)
def test_the_printed_command_shows_the_holder(world, source, named):
    hangs.is_up(world.job(hangs.write(world, LEAK, "\nimport threading\n", source)))
    text, _ = memory(world, sample="1.5")
    assert named in text
    _, *words = shlex.split(text.partition("To look at it: ")[2])
    words[2] = f"len({words[2]}[0])"
    assert "200000" in world.cli(*words)


def test_a_frame_or_a_thread_that_is_not_there_is_refused(world):
    hangs.is_up(world.job(hangs.write(world, SHADOWED)))
    assert "no thread is in train" in world.cli("eval", "all", "kept", "--running", "--frame", "train", status=1)
    said = world.cli("eval", "all", "kept", "--running", "--thread", "loader", status=1)
    assert "no thread named 'loader'" in said
    assert "add it" in world.error("eval", "all", "kept", "--frame", "step", status=2)
