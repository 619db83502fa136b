"""What raydbg knows about other libraries. Their private names belong in the files whose names end in `adapter.py`.

This lies beneath the core, whose tracer and pause must ask it about Dynamo and Ray.
"""
