"""`raydbg doctor`: checks each hop, and gives the fix for the first broken one."""
