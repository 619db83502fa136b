"""Pure helpers that a job, a broker and a client all use. Nothing here does I/O or knows the protocol."""
