- id: tokcheck
  name: tokcheck
  description: Check fine-tuning data against the model's tokenizer, chat template and context window.
  entry: tokcheck lint
  language: python
  # pre-commit has no file type for JSON Lines. Other formats are as often not data: name them with `files`.
  files: \.(jsonl|ndjson)(\.(gz|zst|bz2|xz))?$
  # One process must see every file to find duplicates between them. It starts its own workers.
  require_serial: true
  # Otherwise pre-commit hides the warnings and skipped checks of a run that passes.
  verbose: true
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
