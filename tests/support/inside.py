"""Source for a job that must reach raydbg's own modules, which are not among the job's."""


def module(name):
    """An expression that gives that module, and loads it if need be."""
    boot = "__import__('sys').modules['raydbg.worker_hook.startup.boot']"
    return f"{boot}._import_apart({name!r}, {{}}, None, ('__name__',))"


# Loads what a pause needs, so that forked children share it.
_NEEDED = ("startup.entry_points", "core.process.process_debugger", "startup.handlers", "core.process.triggers")
PRELOAD = "; ".join(module(f"raydbg.worker_hook.{name}") for name in _NEEDED)
