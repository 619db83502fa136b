"""Breakpoints and logpoints that are set from outside, for a whole job."""
