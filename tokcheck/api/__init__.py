"""This package implements the Python interface. `tokcheck` itself exports all that is public."""
