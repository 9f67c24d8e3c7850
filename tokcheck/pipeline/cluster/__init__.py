"""Run on a Ray cluster. Imported only under --executor ray."""
