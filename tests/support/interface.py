"""The names that users' programs rely on. Run as a script, it adds today's to stored/interface.json."""

import contextlib
import dataclasses
import inspect
import io
import json
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from helpers import CHECKOUT, INSTRUCT, manual_texts, text_rows, write

import tokcheck
from tokcheck.cli.main import app, run
from tokcheck.core.settings.declared import OPTIONS, literal_choices
from tokcheck.core.shipped import shipped_targets
from tokcheck.engine.rules import RULES
from tokcheck.report.formats import FORMATS

RECORD = CHECKOUT / "tests/stored/interface.json"
_RUNS = {
    "lint": f"data.jsonl -m {INSTRUCT} --write-baseline baseline.json --ignore vocab/fragmented-corpus",
    "fix": f"data.jsonl -m {INSTRUCT} --diff",
    "prepare": f"data.jsonl -m {INSTRUCT} -o prepared",
    "show": f"data.jsonl:1 -m {INSTRUCT}",
    "stats": f"data.jsonl -m {INSTRUCT}",
    "cost": f"data.jsonl -m {INSTRUCT} --gpu h100",
    "terms": f"data.jsonl -m {INSTRUCT}",
    "compare": f"data.jsonl -m {INSTRUCT}",
    "vocab extend": f"data.jsonl -m {INSTRUCT} --add 5 -o extended",
    "vocab sweep": "data.jsonl --sizes 400,500",
    "vocab train": "data.jsonl --size 400 -o trained",
    "rules": "",
}
# Their keys are data.
_TALLIES = ("by_rule", "edits_by_rule", "rejected_by_rule", "by_role", "splits")


def names():
    """It writes to the working directory."""
    write("data.jsonl", text_rows(["Xylotrim  helps.", "Take Xylotrim.", *manual_texts()[:60]]))
    return {
        **dict(_flags(app, "tokcheck")),
        "config": [name for name, option in OPTIONS.items() if option.only_in != "flags"],
        "choices": [f"{name}={choice}" for name in OPTIONS for choice in literal_choices(name)],
        "formats": FORMATS,
        "targets": shipped_targets(),
        "rules": list(RULES),
        "python": [each for name in tokcheck.__all__ for each in _members(name, getattr(tokcheck, name))],
        **{f"json of {command}": set(_fields(_json_of(command), "")) for command in _RUNS},
    }


def _flags(command, name):
    yield (
        name,
        [flag for each in command.params for flag in (*each.opts, *each.secondary_opts) if "-" in flag],
    )
    for inner, each in getattr(command, "commands", {}).items():
        yield from _flags(each, f"{name} {inner}")


def _members(name, value):
    yield name
    if inspect.isfunction(value):
        yield from (f"{name}({each})" for each in inspect.signature(value).parameters)
        return
    fields = [each.name for each in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    yield from (f"{name}.{each}" for each in (*fields, *vars(value)) if not each.startswith("_"))


def _json_of(command):
    arguments = ["tokcheck", *command.split(), *_RUNS[command].split(), "--format", "json"]
    out = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    with patch.object(sys, "argv", arguments), contextlib.redirect_stdout(out):
        assert run() == 0
    return json.loads(out.buffer.getvalue())


def _fields(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _fields(item, path)
    elif isinstance(value, dict) and not path.endswith(_TALLIES):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from _fields(inner, f"{path}.{key}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        today = names()
    known = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    merged = {kind: sorted({*known.get(kind, ()), *today.get(kind, ())}) for kind in known | today}
    Path(RECORD).write_text(json.dumps(merged, indent=1) + "\n")
