"""The editors' port: a DAP gateway to every pause that a client can reach."""
