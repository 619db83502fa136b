"""What the commands do in a terminal: the prompt, scripts, the live list and the stack tree."""
