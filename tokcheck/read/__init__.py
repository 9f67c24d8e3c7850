"""From files to typed examples."""
