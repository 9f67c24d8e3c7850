"""A target is where the data goes: a trainer or a hosted service."""
