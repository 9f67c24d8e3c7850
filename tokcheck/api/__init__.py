"""The Python interface. `tokcheck` itself exports all that is public."""
