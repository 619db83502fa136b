"""The ways into raydbg: start-up, `breakpoint()`, uncaught errors, and the patches for pdb, Ray and torch."""
