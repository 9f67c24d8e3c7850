"""These modules read a trainer's config."""
