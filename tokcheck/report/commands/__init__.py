"""Each command that lists no findings has its report here."""
