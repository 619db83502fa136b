"""What raydbg knows about PyTorch. None of it imports torch before the job has.

The ranks count themselves in torch's store, as armed and as ready to wait. So a rank that a client has asked for a
grace needs no link to learn when to give it back, and a paused rank learns whether all its peers have it.

A collective that is typed on only some ranks is refused by wrappers. A dispatch mode would see more, but changes what
some operations and all compiled code compute.
"""
