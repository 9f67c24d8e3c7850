"""What `fix` writes: the source file again, with nothing changed but the edits."""
