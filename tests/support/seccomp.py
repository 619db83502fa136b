"""A stand-in for a site that restricts ptrace."""

# Runs a command under a seccomp filter, as a container does. With `no-reading`, process_vm_readv fails.
# Otherwise prctl(PR_SET_PTRACER) kills the process.
SECCOMP = """
    import ctypes, os, platform, struct, sys
    read_memory, prctl = {"x86_64": (310, 157), "aarch64": (270, 167)}[platform.machine()]
    load, equals, give, allow = 0x20, 0x15, 0x06, 0x7FFF0000
    if sys.argv[1] == "no-reading":
        rules = [(load, 0, 0, 0), (equals, 0, 1, read_memory), (give, 0, 0, 0x5000D), (give, 0, 0, allow)]
    else:
        rules = [(load, 0, 0, 0), (equals, 0, 3, prctl), (load, 0, 0, 16), (equals, 0, 1, 0x59616D61)]
        rules += [(give, 0, 0, 0x80000000), (give, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    libc = ctypes.CDLL(None)
    libc.prctl(38, 1, 0, 0, 0)
    assert libc.prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(code))) == 0
    os.execvp(sys.argv[2], sys.argv[2:])
"""
