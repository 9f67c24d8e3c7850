"""A batch is the rows of one chunk, as rules and collectors see them."""
