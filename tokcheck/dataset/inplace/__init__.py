"""These steps of `fix` turn a run's edits into a new version of each source file."""
