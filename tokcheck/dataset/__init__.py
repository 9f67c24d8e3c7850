"""These steps decide what becomes of the rows of a whole run, and write them."""
