"""Add to a tokenizer's own model, so that every old id stays and no unrelated word is cut."""
