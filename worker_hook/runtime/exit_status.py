"""Has a file removed as the process exits, but only if its exit status is 0.

Python's exit handlers cannot learn the status, and a wrapper around `sys.exit` would break a pickle of the original.
The C library's handlers get it, but run after Python has ended. So they are two C functions: `fputc` writes the status
behind the file's name, and `unlink` then gets that name. Only a 0 ends the name there.
"""

from __future__ import annotations

import ctypes
import os

_UNBUFFERED = 2


def remove_if_zero(path: str) -> bool:
    """Call this as Python exits, so that no fork inherits it. False with a C library that cannot do so, as musl."""
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "on_exit"):
        return False
    libc.strdup.restype = libc.fmemopen.restype = ctypes.c_void_p
    encoded = os.fsencode(path)
    name = libc.strdup(encoded + b"?")
    last_letter = name and libc.fmemopen(ctypes.c_void_p(name + len(encoded)), ctypes.c_size_t(2), b"r+")
    if not last_letter:
        return False
    libc.setvbuf(ctypes.c_void_p(last_letter), None, _UNBUFFERED, ctypes.c_size_t(0))
    libc["__cxa_atexit"](libc.unlink, ctypes.c_void_p(name), None)  # The handlers run in the reverse order.
    libc.on_exit(libc.fputc, ctypes.c_void_p(last_letter))
    return True
