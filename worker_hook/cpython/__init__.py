"""Everything that depends on the interpreter's internals, which differ between Python versions."""
