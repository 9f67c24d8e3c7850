"""These modules read a trainer's config, for --from-config."""
