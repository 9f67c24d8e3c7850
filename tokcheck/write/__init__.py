"""The prepared dataset and its rejects."""
