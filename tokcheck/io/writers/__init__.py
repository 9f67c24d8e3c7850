"""These modules write files and folders whole or not at all."""
