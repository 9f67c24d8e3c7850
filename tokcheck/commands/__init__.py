"""Each module here is one command, which picks its collectors."""
