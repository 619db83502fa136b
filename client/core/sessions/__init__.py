"""Sessions with pauses: one prompt, a group of them, and reconnecting after a lost link."""
