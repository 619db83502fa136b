"""The pdb side of a pause: what a terminal session talks to."""
