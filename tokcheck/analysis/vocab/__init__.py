"""These modules measure, train and extend vocabularies."""
