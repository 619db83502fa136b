"""Finds snapshots and reads them. Reading runs nothing from the file, and imports nothing that the file names.

A snapshot's prompt is not pdb, which needs real frames and code objects. The laptop's Python cannot make those for
another version's code without running something. So this gives the same answers from data, and shares with the live
prompt what needs no frame: the table of commands, moves in the stack, completion, `info`, and the bounded repr.

Nothing is imitated. Tensors and tables are rebuilt as real ones. Each class of the job's is rebuilt with its name, its
bases and the names that it defines, and every method refuses, so Python's own rules decide what still works. The few
things that no class has a say in, such as `is`, are rewritten in the expression's syntax tree.

An expression that only looks is tried twice. Importing torch takes seconds, and a real dict needs all its values at
once. So the first try has stand-ins for tensors and tables, and only a refusal of theirs loads the library.
"""
