# IPython runs this file as a shell or a notebook's kernel starts. It is installed as etc/ipython/startup/raydbg.py.
# It shares the user's namespace, so it has no docstring and leaves no name behind.


def _await_raydbg_settings() -> None:
    """Let `%env PYTHONBREAKPOINT=raydbg.set_trace` turn the hook on. Nothing is loaded until a cell names a setting."""
    import sys

    def before_cell(cell: object) -> None:
        text = str(getattr(cell, "raw_cell", ""))
        if "RAYDBG_" in text or ("PYTHONBREAKPOINT" in text and "raydbg." in text):
            __import__("raydbg").follow_environment()

    sys.modules["IPython"].get_ipython().events.register("pre_run_cell", before_cell)


_await_raydbg_settings()
del _await_raydbg_settings
