"""What crosses a connection. Nothing here does I/O; docs/protocol.md is the specification.

An entry's id has seven characters. With four, 10,000 pauses would collide dozens of times.
"""
