"""Arms a breakpoint, a logpoint or a check for a whole job, and lists and clears what is armed."""
