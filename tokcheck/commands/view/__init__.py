"""`view` checks the data in a process of its own, and keeps on disk what the viewer may ask for."""
