"""These modules hash rows, to compare them without keeping them."""
