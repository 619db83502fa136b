"""What raydbg knows about Ray, torch and launchers. Their private names stand only in the adapters."""
