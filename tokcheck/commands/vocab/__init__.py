"""These commands study, train and extend tokenizers."""
