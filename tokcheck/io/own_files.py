"""Recognize the files that tokcheck wrote, which may have any name, by how they begin. Raises OSError."""

import re
from pathlib import Path

from tokcheck.core.layout import REASONS_TITLE
from tokcheck.io.remote import open_binary

_RULE = rb"(?:error|warning|info) [a-z][\w-]*/[a-z][\w-]*"
_REPORT_OPENINGS = (
    rb'\{\s*"version": \d+,\s*"model": (?:null|\{\s*"name"[^}]*\}),\s*"summary": \{\s*"(?:task|rows)"',
    rb'(?s:\{\s*"\$schema": "\S*/sarif-.{0,200}"name": "tokcheck")',
    rb'\[\s*\{\s*"description": "[\w-]+/[\w-]+: .*",\s*"check_name"',  # GitLab
    rb"## tokcheck(?: diff)?: (?:passed|failed)",  # Markdown
    rb'Old {7}\S.*\s+New {7}|\{\s*"version": \d+,\s*"old": \{\s*"paths"',  # Of `diff`
    _RULE + rb"(?: \([\d,]+\))?(?:: \S|(?:, first)? at \S)",  # Text, with findings
    rb"style: [\d,]+ (?:warning|info)",  # Text, with only style findings
    rb"[\d,]+  (?:error|warning|info) +[a-z][\w-]*/[a-z][\w-]*  ",  # Text, with --statistics
    rb'"(?:path","row","line|findings)","severity","rule",',  # CSV
    rb"(?:Task {6}\S.*\s+)?(?:Rows {6}[\d,]+ in |Config {4}\S)",  # Text, without
    rb"(?s:<!doctype html>.{0,2000}<title>tokcheck: )",
    rb'<\?xml [^>]*>\s*<testsuites name="tokcheck"',
    rb"::(?:error|warning|notice) (?:file=.*,title=[\w-]+/[\w-]+|title=tokcheck)::",  # GitHub
)
_REPORT = b"|".join(_REPORT_OPENINGS)
_BASELINE = rb'(?:<{7}.*\s*)?\{\s*"tokcheck_baseline"'
_REJECTS = rb'\{"source_path":".*,"reasons":\['
_PER_ROW_COLUMNS = ("path", "row", "line", "tokens", "supervised_tokens", "length")


def is_report(file: Path | str) -> bool:
    return re.match(_REPORT, _opening(file)) is not None


def is_baseline(file: Path | str) -> bool:
    """Tell whether a file is a baseline, even one that a merge conflict has broken."""
    return re.match(_BASELINE, _opening(file)) is not None


def is_rejects(file: Path | str) -> bool:
    return re.match(_REJECTS, _opening(file)) is not None


def is_per_row_table(file: Path | str) -> bool:
    return _has_per_row_columns(file, _opening(file))


def _has_per_row_columns(file: Path | str, opening: bytes) -> bool:
    if not opening.startswith(b"PAR1"):
        return opening.replace(b'"', b"").startswith(",".join(_PER_ROW_COLUMNS).encode())
    from pyarrow import ArrowException, parquet

    try:
        with open_binary(file) as opened:
            return tuple(parquet.read_schema(opened).names[: len(_PER_ROW_COLUMNS)]) == _PER_ROW_COLUMNS
    except ArrowException:
        return False


def is_own_output(file: str) -> bool:
    """Tell whether a file that lies beside the data is tokcheck's, and so no data itself."""
    opening = _opening(file)
    is_known = any(re.match(each, opening) for each in (_REPORT, _BASELINE, _REJECTS, REASONS_TITLE.encode()))
    return is_known or _has_per_row_columns(file, opening)


def _opening(file: Path | str) -> bytes:
    with open_binary(file) as opened:
        return opened.read(8192).removeprefix(b"\xef\xbb\xbf").lstrip()
