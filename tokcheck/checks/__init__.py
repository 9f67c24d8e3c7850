"""Each module here is one family of rules."""
