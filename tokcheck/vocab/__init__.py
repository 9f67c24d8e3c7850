"""Computations on a dataset's words: terms, token counts, and new or extended tokenizers."""
