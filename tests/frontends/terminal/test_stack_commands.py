"""`where`, `up` and `down` among libraries' frames."""

JOB = """
    import copy
    class Inner:
        def __deepcopy__(self, memo):
            w = 5
            breakpoint()
    def middle():
        copy.deepcopy([Inner()])
    middle()
"""


def test_a_person_sees_and_walks_their_own_frames_and_can_enter_the_rest(world, broker):
    world.job(JOB)
    terminal = world.terminal("raydbg", "attach")

    def answer(line):
        terminal.prompts()
        before = terminal.text.rindex("(Pdb)")
        terminal.enter(line)
        terminal.prompts()
        return terminal.text[before:].replace("\n", "")

    folded = answer("w")
    assert "[deepcopy: 3 frames in copy]" in folded
    assert "copy.py" not in folded
    assert answer("w all").count("copy.py") == 3
    newest = answer("w 2")
    assert ("middle()" in newest, "<module>" in newest) == (True, False)
    assert "job.py(7)middle()" in answer("up")
    assert "job.py(5)__deepcopy__()" in answer("down")
    assert "copy.py" in answer("up lib")
    assert "_deepcopy_list()" in answer("up lib")
    assert "_deepcopy_list()" in answer("w")
    assert "job.py(8)<module>()" in answer("up 2")
    assert "job.py(5)" in answer("down -1")
    assert "Error" not in terminal.text


def test_a_script_gets_what_pdb_prints(world, broker):
    _, session = world.session(JOB)
    assert session.run("w").count("copy.py") == 3
    assert [session.run(f"w {count}").count("-> ") for count in (0, 2, 99)] == [1, 2, 6]
    assert session.run("bt -1").endswith("<module>()\n-> middle()\n")
    assert (session.run("w -1"), session.run("w if w else 0")) == ("4\n", "5\n")
    assert "copy.py" in session.run("up")
