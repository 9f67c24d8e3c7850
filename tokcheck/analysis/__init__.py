"""These algorithms look at rows and text, and know no rule."""
