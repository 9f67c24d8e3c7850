"""Each module here collects one statistic from batches, and merges its parts."""
