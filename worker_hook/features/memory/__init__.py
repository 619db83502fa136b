"""`raydbg memory`: how much a process has and may have, and which of the user's variables hold it.

`usage.py` and `limits.py` need only /proc, so a node agent uses them too. The rest walks the job's objects.
"""
