"""These modules turn the paths and objects that a user names into sources."""
