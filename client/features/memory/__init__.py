"""`raydbg memory`: asks each process, works out how near its limit is, and names what grows."""
