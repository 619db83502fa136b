"""Source for a job that must reach raydbg's own modules, which are not among the job's."""


def module(name):
    """An expression that gives that module, and loads it if need be."""
    loader = "__import__('sys').modules['raydbg.worker_hook.startup.loader']"
    return f"{loader}.import_apart({name!r}, {{}}, None, ('__name__',))"


# Loads what a pause needs, so that forked children share it.
_NEEDED = ("startup.entry_points", "core.process.process_debugger", "core.process.requests", "core.process.triggers")
PRELOAD = "; ".join(module(f"raydbg.worker_hook.{name}") for name in _NEEDED)
