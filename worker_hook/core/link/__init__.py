"""The process's one connection to a broker, and the threads that do slow work for it."""
