"""These are the names of the files that tokcheck writes, which its readers must also know."""

MANIFEST = "tokcheck.json"
REJECTS = "rejects.jsonl"
VOCABULARY_RECORD = "tokcheck-vocab.json"
