"""Tell which text is prose, and which of its flaws are flaws."""
