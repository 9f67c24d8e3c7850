"""The reports of the commands that list no findings, a file for each."""
