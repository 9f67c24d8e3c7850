"""Readers turn bytes into rows, and writers put files in place whole or not at all."""
