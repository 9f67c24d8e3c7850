"""The base model: resolving and caching it, its template, its ids and its labels."""
