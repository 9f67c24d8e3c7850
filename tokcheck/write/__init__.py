"""All that is written: prepared datasets, rejects, fixed files, tokenizers and tables."""
