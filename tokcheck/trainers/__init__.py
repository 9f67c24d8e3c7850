"""Trainers' configs: the job that each describes, and the rows that it would misread."""
