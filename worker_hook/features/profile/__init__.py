"""`raydbg profile`, in the job. A node agent uses `counters.py` and `folding.py` too, from outside."""
