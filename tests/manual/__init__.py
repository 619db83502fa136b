"""The manual's commands, run as its pages give them."""
