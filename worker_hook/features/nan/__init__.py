"""The NaN check. `switch.py` turns it on and off, and `subscribers.py` says who hears of what it finds."""
