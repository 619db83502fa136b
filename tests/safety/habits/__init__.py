"""A job behaves as it would without raydbg, whatever its habits."""
