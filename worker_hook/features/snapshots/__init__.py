"""Saves snapshots. None of it runs the job's code, except for an exception's `__str__`, under a time limit.

No `__repr__` is called, since one may block, change its object, start a collective or print a credential. An object's
attributes say more, and can be read with none of its code.

A task's variables travel with its error. Only the caller knows whether that error is handled, and by then the worker's
frames are gone. Keeping them until it knows would keep their tensors.
"""
