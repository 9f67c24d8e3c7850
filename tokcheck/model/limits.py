"""This is the limit on how much text is tokenized at once. docs/reference/tokens.md states it."""

# A tokenizer takes up to 300 bytes of memory for each byte of a text.
MAX_TEXT_BYTES = 4 << 20
