"""`raydbg doctor`: checks each hop, and gives the mend for the first broken one."""
