"""These modules tell running prose from text that a fix must leave alone."""
