"""Stops a running thread: steps, breakpoints and their table.

One tracer serves the terminal and the editor. pdb supplies the commands and pydevd the variables, but neither traces:
each would want the thread to itself, and slow every call. `tracer.py` traces only what the current step needs, uses
`sys.monitoring` for breakpoints on Python 3.12 and later, passes every event on to a tracer of the job's own, and
leaves nothing behind.

Before Python 3.12, a breakpoint for the whole job gives every thread a tracer. Patching bytecode would cost nothing,
but it misses a call that is under way, and a training loop is one.
"""
