"""The breakpoints, logpoints and checks that are armed for whole jobs: storing them, and telling processes.

The broker keeps them, in RAYDBG_HOME/breakpoints. If processes brought them back after a restart, as they do their
pauses, a worker's token would be enough to run code in other processes.
"""
