"""Gives raydbg its own copy of every module that it uses in a job, the standard library's included.

A job may mock `json.loads`, patch `socket` for green threads, or have a `secrets.py`. A list of functions to protect
would never be complete, since the libraries that we call have lists of their own. So this starts a second instance of
`importlib`, which finds only the standard library, raydbg, websockets and debugpy. For code in the hook, that means:

- `import json` gives our copy, whose classes are not the job's. `runtime/job.py` reaches the job's modules. `sys` is
  the job's, but with its original functions.
- Code that is run for the user needs the job's builtins, or its imports would be ours: see `Scope.as_globals`.
- Nothing of ours can be pickled by reference, unless it is named as a function of the module that it patches.
- The copies cost memory and time at the first pause. docs/performance.md has the figures.
"""
