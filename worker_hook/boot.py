"""Where release 0.1 defined the public functions. A Ray driver of that release pickles them by this path."""

from .hooks.boot import install, post_mortem, set_trace

__all__ = ["install", "post_mortem", "set_trace"]
