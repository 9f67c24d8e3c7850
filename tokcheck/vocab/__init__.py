"""Computations on the words of a dataset."""
