"""The breakpoints and logpoints that `raydbg break`, `raydbg log` and RAYDBG_BREAK set for a whole job."""
