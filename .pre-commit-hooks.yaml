- id: tokcheck
  name: tokcheck
  description: Check fine-tuning data against the model's tokenizer, chat template and context window.
  entry: tokcheck lint --quiet
  language: python
  # pre-commit has no file type for JSON Lines. Other formats are as often not data: name them with `files`.
  files: &data \.(jsonl|ndjson)(\.(gz|zst|bz2|xz))?$
  exclude: &rejects (^|[/.])rejects\.jsonl$
  # One process must see every file to find duplicates between them. It starts its own workers.
  require_serial: true
  # Otherwise pre-commit hides the one line of a run that passes, which counts its warnings and skipped checks.
  verbose: true
  stages: [pre-commit, pre-merge-commit, pre-push, manual]

- id: tokcheck-fix
  name: tokcheck fix
  description: Apply tokcheck's safe fixes in place, then check the result.
  entry: tokcheck fix --quiet
  language: python
  files: *data
  exclude: *rejects
  require_serial: true
  verbose: true
  stages: [pre-commit, pre-merge-commit, manual]
