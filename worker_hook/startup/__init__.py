"""The entry points from a job into raydbg, and the one place where the core, the features and the patches meet.

The hook loads from a `.pth` file because Ray overwrites PYTHONBREAKPOINT in every driver and worker. When the variable
names raydbg, start-up takes `sys.breakpointhook`, and patches Ray as it is imported. A notebook sets the variable
later, and by its first breakpoint Ray or debugpy would have taken the hook. So `src/_raydbg_ipython.py`, which IPython
runs, starts to watch `os.environ` at the first cell that names a setting.

Failures are heard where a library handles them. A wrapper around the user's function would show in every traceback.

Nothing uses faulthandler. It has one slot for each signal, which is the job's, and its dump of all threads can crash a
busy process. Where no Python code can run, py-spy reads the process from outside, without stopping it.
"""
