"""Compare rows with each other by hashes, without keeping them."""
