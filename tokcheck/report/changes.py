"""The summary's account of what `fix` and `prepare` did."""

from collections import Counter
from collections.abc import Iterator

from tokcheck.commands.outcome import Fixed, SourceCounts, Written
from tokcheck.core.wording import count, listed
from tokcheck.report.layout import Entry
from tokcheck.report.lines import Line
from tokcheck.targets.export import Export

_SOURCES_SHOWN = 8


def fixed_entries(fixed: Fixed, is_estimate: bool, rows_gained: int) -> Iterator[Entry]:
    """`rows_gained` have tokens only after the fixes."""
    texts = ["nothing"]
    if fixed.edits_by_rule:
        rows = f" in {count(fixed.rows_changed + fixed.rows_removed, 'row')}" * bool(fixed.rows_changed)
        texts = [
            f"{count(fixed.edits_by_rule.total(), 'edit')}{rows}{_saving(fixed, is_estimate)}",
            by_rule(fixed.edits_by_rule),
        ]
        texts[0] += f", since {count(rows_gained, 'more row')} can be encoded" * (rows_gained > 0)
    yield "To fix" if fixed.is_diff else "Fixed", texts
    if fixed.rows_removed:
        label, verb = ("To remove", "to be saved") if fixed.is_diff else ("Removed", "saved")
        yield label, [f"{count(fixed.rows_removed, 'row')}, {verb} in {listed(fixed.rejects, 3)}"]
    by_reason: dict[str, list[str]] = {}
    for path, why in fixed.left.items():
        by_reason.setdefault(why, []).append(path)
    yield "Not fixed", [f"{listed(paths, 3)}: {why}" for why, paths in by_reason.items()]


def _saving(fixed: Fixed, is_estimate: bool) -> str:
    if fixed.tokens_saved is None:
        return "; add --model to count the tokens saved"
    verb = "saved" if fixed.tokens_saved >= 0 else "added"
    return f"; {'about ' * is_estimate}{count(abs(fixed.tokens_saved), 'token')} {verb}"


def fixed_opening(fixed: Fixed) -> list[Line]:
    """It comes before the verdict on the result."""
    if not fixed.files:
        return []
    files = listed(fixed.files, 2) if len(fixed.files) < 3 else count(len(fixed.files), "file")
    return [
        [
            f"Without --diff, {files} would be rewritten, with this verdict:"
            if fixed.is_diff
            else f"Rewrote {files}."
        ]
    ]


def written_entries(written: Written) -> Iterator[Entry]:
    ledger = written.ledger
    if written.folder:
        edits = written.edits_by_rule
        yield "Fixed", [f"{count(edits.total(), 'edit')}: {by_rule(edits)}"] * bool(edits)
        yield (
            "Truncated",
            [f"{count(ledger.rows_truncated, 'row')}, to fit the limit"] * bool(ledger.rows_truncated),
        )
        left_out = f"; {count(ledger.parts_rejected, 'exchange')} left out" * bool(ledger.parts_rejected)
        split = f"{count(ledger.rows_split, 'row')} into {ledger.parts:,}, to fit the limit{left_out}"
        yield "Split", [split] * bool(ledger.rows_split)
    share = f"{count(ledger.rows_rejected, 'row')} ({_share(ledger.rows_rejected, ledger.rows_read)})"
    rejects = "report.rejects" if written.is_in_memory else written.rejects
    saved = f", saved in {rejects}" if ledger.rows_rejected else ""
    exchanges = f"the exchanges that were left out are in {rejects}" * bool(ledger.parts_rejected)
    yield "Rejected", [share + saved, by_rule(written.rejected_by_rule), exchanges]
    yield "By source", list(_by_source(written.sources)) if len(written.sources) > 1 else []
    yield "Renamed", [f'the column "{old}" to "{new}"' for old, new in written.renamed_columns.items()]


def _by_source(sources: list[SourceCounts]) -> Iterator[str]:
    """Those that lost the largest share come first."""
    ranked = sorted(sources, key=lambda each: -each.rows_rejected / max(each.rows_read, 1))
    for each in ranked[:_SOURCES_SHOWN]:
        lost = f", {each.rows_rejected:,} rejected ({_share(each.rows_rejected, each.rows_read)})"
        yield f"{each.path}: {each.rows_kept:,} of {each.rows_read:,} kept{lost * bool(each.rows_rejected)}"
    if rest := len(ranked[_SOURCES_SHOWN:]):
        yield f"and {rest:,} more, which --format json lists"


def _share(part: int, whole: int) -> str:
    return "under 0.1%" if 0 < 1000 * part < whole else f"{part / max(whole, 1):.1%}"


def written_verdict(written: Written, export: Export) -> Line:
    if written.folder is None:
        return [("No dataset was written", "bold red"), f": {written.refusal}."]
    splits = ", ".join(f"{rows:,} {name}" for name, rows in written.splits.items())
    rows = count(written.ledger.rows_written, "row") + f" ({splits})" * (len(written.splits) > 1)
    if written.is_in_memory:
        return [("Prepared", "bold green"), f" {rows}."]
    ending = ".jsonl" if written.format == "jsonl" else "-00000-of-00001.parquet"
    uploads = " and ".join(str(written.folder / f"{split}{ending}") for split in written.splits)
    then = f" Upload {uploads} to {export.target.label}." * (not export.is_dataset)
    return [("Wrote", "bold green"), f" {rows} to {written.folder}.{then}"]


def by_rule(counts: Counter[str]) -> str:
    ranked = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
    return listed((f"{rule} ({number:,})" for rule, number in ranked), len(ranked))
