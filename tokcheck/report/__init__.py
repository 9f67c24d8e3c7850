"""Present the result of a run to people and to programs."""
