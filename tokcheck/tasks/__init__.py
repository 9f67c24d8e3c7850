"""A task owns the encoding, truncation and output columns of its examples."""
