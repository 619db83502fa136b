"""Everything that depends on the interpreter's internals, which differ between Python versions.

Before Python 3.13, variables are read from the frame's own slots, since `f_locals` keeps values alive. Before 3.12, a
thread's tracer and depth are read from its C state, since `sys.settrace` reaches no other thread. The offsets are those
of releases that no longer change. A Python loop over the interpreter's thread states crashes if a thread ends
meanwhile, so `thread_state.py` walks them in one chain of C iterators.
"""
