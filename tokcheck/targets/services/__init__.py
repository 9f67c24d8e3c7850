"""These modules write and check the files that hosted services take."""
