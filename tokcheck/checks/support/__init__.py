"""The rule families share these declarations and helpers."""
