"""The engine plans a run, processes every batch, and merges the results. It knows no command."""
