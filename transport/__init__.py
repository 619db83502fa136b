"""Connections: dialling a broker, TLS, links on plain sockets, and questions to Slurm.

A link is websockets' sans-I/O core on a plain socket. A client with threads or a loop of its own breaks after a fork,
or where no thread can start; with `reactor.py`, any waiting thread can drive the link. TLS is done in memory, so that
every call on the descriptor is ours to check.
"""
