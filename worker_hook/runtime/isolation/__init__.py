"""Gives raydbg its own copy of every module that it uses in a job, the standard library's included.

A job may mock `json.loads`, patch `socket` for green threads, or have a `secrets.py`. None of that reaches our
copies, and none of them is in the job's `sys.modules`. Code elsewhere in the hook just writes `import json`.
"""
