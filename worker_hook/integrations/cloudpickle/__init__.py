"""What raydbg knows about cloudpickle, which sends functions to other processes without their source."""
