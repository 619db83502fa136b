"""What it takes to live safely inside a job: containing faults, settings, patches, threads, and state across forks.

Our own environment variables exist from the start, some of them empty. Change one through `environment.py`.

The kernel copies the job's arrays (`memory.py`). No check of an address still holds when it is read, since other
threads run. `process_vm_readv`, or a write to a socket, gives an error where a read would be fatal.
"""
