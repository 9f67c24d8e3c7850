"""Report what `rejects` wrote."""

from collections.abc import Iterator

from tokcheck.commands.rejects import Repairs
from tokcheck.core.layout import REASONS
from tokcheck.core.wording import count, storable
from tokcheck.report.layout import entry_lines
from tokcheck.report.lines import Line, Prose
from tokcheck.report.records import as_json
from tokcheck.report.summary.changes import by_rule

_FILES_SHOWN = 20


def rejects_lines(repairs: Repairs, width: int) -> Iterator[Line]:
    if not repairs.files and not repairs.left_out:
        yield ["No row was rejected, so nothing was written."]
        return
    files = [f"{each.path}: {count(each.rows, 'row')} of {each.source}" for each in repairs.files]
    more = [f"and {len(files) - _FILES_SHOWN:,} more"] * (len(files) > _FILES_SHOWN)
    left_out = (
        f"{count(repairs.left_out, 'row')}, which `prepare` kept in part or which were too large to save"
    )
    yield from entry_lines(
        [
            ("Wrote", files[:_FILES_SHOWN] + more),
            ("Reasons", [str(repairs.folder / REASONS), by_rule(repairs.by_rule)]),
            ("Left out", [left_out] * bool(repairs.left_out)),
        ],
        width,
    )
    yield []
    leaks = " Keep its --eval, or the rows that contain held-out data will be trained on." * (
        "dataset/leakage" in repairs.by_rule
    )
    again = (
        f"repeat your `tokcheck prepare` command with --overwrite, and with {repairs.folder} as one more path"
    )
    expect = "It will reject the original rows again, and keep the repaired ones."
    yield Prose([f"Fix or delete these rows. Then {again}. {expect}{leaks}"])


def rejects_json(repairs: Repairs) -> str:
    files = [
        {"path": storable(str(each.path)), "source": each.source, "rows": each.rows} for each in repairs.files
    ]
    by_rule = dict(sorted(repairs.by_rule.items()))
    return as_json({"version": 1, "files": files, "by_rule": by_rule, "left_out": repairs.left_out})
