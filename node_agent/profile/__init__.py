"""`raydbg profile`, on a node."""
