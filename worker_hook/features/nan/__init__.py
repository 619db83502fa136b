"""The NaN check. `switch.py` turns it on and off, and `subscribers.py` says who hears of what it finds.

The check is a dispatch mode beneath the job's own. Only a thread itself can add or remove one, so `switch.py` visits
each thread, and tries again if torch has that thread's modes set aside just then. The mode also has the backward pass
run on the calling thread, since on a GPU it would otherwise run where none of the user's frames is.

A NaN that is accounted for has a mark on its storage. That tells a NaN from the data from one that was muted, has
stopped already, overflowed under GradScaler or came from another rank. An operation hands the mark on with the NaN.
"""
