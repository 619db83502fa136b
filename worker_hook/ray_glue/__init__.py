"""Functions that Ray pickles by module path and loads on another node, which may have another release of raydbg.

These paths are therefore part of the protocol. `frameworks/ray/pickled.py` is the sending side.
"""
