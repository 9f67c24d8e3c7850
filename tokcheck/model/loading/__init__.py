"""These modules resolve a model by name, and cache what tokcheck learns of it."""
