"""rejects.jsonl: each row that was left out, with its place and the reasons."""

import base64
from typing import Any

import msgspec

from tokcheck.write.spool import SpooledRow


def reject_line(path: str, number: int, row: SpooledRow) -> bytes:
    entry: dict[str, Any] = {
        "source_path": path,
        "source_row": number,
        "line": row.line or None,
        "reasons": row.reasons,
    }
    # As text and not as an object, since the line may not parse, and must come back byte for byte.
    try:
        entry["raw"] = row.raw.decode()
    except UnicodeDecodeError:
        entry["raw"] = row.raw.decode(errors="replace")
        entry["raw_base64"] = base64.b64encode(row.raw).decode()
    return msgspec.json.encode(entry) + b"\n"
