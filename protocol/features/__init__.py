"""What each feature sends and receives: its operations, with their arguments and results."""
