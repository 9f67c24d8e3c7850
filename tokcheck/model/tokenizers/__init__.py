"""These modules turn text into the ids that AutoTokenizer gives."""
