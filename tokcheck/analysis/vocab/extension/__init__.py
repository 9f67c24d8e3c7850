"""These modules add tokens to an existing tokenizer."""
