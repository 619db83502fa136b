"""`raydbg mcp`: tools for a coding agent. Each gives the result of one method of `Client`.

A tool that is not registered cannot be called, so without --allow-changes those of `changing.py` do not exist.
"""
