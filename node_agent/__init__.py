"""A node agent: a short-lived process on a job's node that lists the user's processes there, reads and wakes them."""
