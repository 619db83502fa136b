"""What the commands do in a terminal: the prompt, scripts and the live list."""
