"""A row format turns a record's columns into an example."""
