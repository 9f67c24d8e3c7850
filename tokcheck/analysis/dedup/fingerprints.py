"""Name a finding by what it is about, and not by where that stands.

Baselines store these, so a change to what is hashed needs a new baseline version.
"""

import json

import xxhash

from tokcheck.core.finding import Severity
from tokcheck.core.row import Row


def row_identity(row: Row) -> int:
    """Hash the text that reaches the model, so that renumbered ids and the file's format do not count."""
    example = row.example
    if example and example.stored_ids is not None:
        text = json.dumps(example.stored_ids)
    elif example and example.fields:
        text = "\0".join([field.text for field in example.fields])
    elif row.record is not None:
        text = json.dumps(row.record, sort_keys=True, default=str)
    else:
        return xxhash.xxh3_64_intdigest(row.raw.strip())
    return xxhash.xxh3_64_intdigest(text.encode(errors="surrogatepass"))


def fingerprint(rule: str, severity: Severity, subject: int | str) -> str:
    """Name a finding by its rule, its severity and its `subject`: a row's identity, or a cause."""
    return xxhash.xxh3_64_hexdigest(json.dumps([rule, severity, subject]).encode())
