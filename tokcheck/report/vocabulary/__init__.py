"""The reports of the commands about vocabulary."""
