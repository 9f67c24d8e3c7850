"""Each reader cuts one file format into chunks, and parses a chunk into rows."""
