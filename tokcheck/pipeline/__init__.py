"""The one pass over the data, its mergeable results, and where it runs."""
