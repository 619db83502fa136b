"""The two ways to work with a pause: a terminal and an editor. Neither imports the other."""
