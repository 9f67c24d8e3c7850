"""These modules patch a source file, so that only its edits change."""
