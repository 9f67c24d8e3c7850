"""The row shapes that tokcheck reads, and how a row becomes an example."""
