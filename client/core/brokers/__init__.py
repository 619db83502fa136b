"""The brokers that a route leads to, and the entries that they list."""
