"""The line that says what a long command is waiting for."""

import sys


def test_in_a_terminal_the_line_shows_after_a_while_and_is_erased(world):
    source = """
        import time
        from raydbg.cli.progress import Progress
        progress = Progress()
        time.sleep(1.1)
        progress.show("waiting for n2")
        input()
        progress.show("")
        print("done")
    """
    terminal = world.terminal(sys.executable, world.write(source))
    terminal.shows("waiting for n2 (")
    terminal.type("\n")
    assert "done" in terminal.finish()


def test_the_line_is_literal_text_and_leaves_stdout_alone(world):
    source = """
        import sys, time
        from raydbg.cli.progress import Progress
        sys.stdout = open("answer", "w")
        progress = Progress()
        progress.show("too soon to show")
        print("rich" in sys.modules)
        time.sleep(1.1)
        progress.show("waiting for [/bold]")
        print("the answer")
        progress.show("")
    """
    terminal = world.terminal(sys.executable, world.write(source))
    assert terminal.finish().strip() == ""
    assert b"waiting for [/bold] (" in terminal.raw
    assert (world.folder / "answer").read_text() == "False\nthe answer\n"
