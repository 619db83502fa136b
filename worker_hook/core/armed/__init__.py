"""The breakpoints and logpoints that stand for the whole job, as one of its processes holds them."""
