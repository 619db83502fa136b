"""Real processes, terminals and clusters for the tests."""
