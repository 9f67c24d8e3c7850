"""The rules. Each file here is the family of its name."""
