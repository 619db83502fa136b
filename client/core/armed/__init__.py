"""Breakpoints and logpoints for a whole job: setting them, reading a logpoint's lines, listing and clearing."""
