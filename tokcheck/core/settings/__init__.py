"""Every setting is declared once, and comes from flags, variables and config files."""
