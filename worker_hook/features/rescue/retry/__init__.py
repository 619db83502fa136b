"""Under `python -m raydbg.retry`: pauses at an error before the stack unwinds, and can run the statement again.

No Python lets a debugger go back once an exception is raised. So the user's files are rewritten as they are loaded.
"""
