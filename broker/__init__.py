"""The broker: it lists the pauses that processes announce, and joins clients to them."""
