"""`lint` and `prepare` return a report, which can raise its errors."""

import html
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tokcheck.commands.outcome import Outcome
from tokcheck.core.errors import TokcheckError
from tokcheck.core.finding import Finding, Skipped
from tokcheck.core.wording import listed
from tokcheck.report import formats
from tokcheck.report.groups import group_findings, location
from tokcheck.report.lines import plain
from tokcheck.report.summary.verdict import skipped_texts, verdict
from tokcheck.report.visible import shortened

_PLACES_SHOWN = 3


@dataclass(frozen=True)
class Summary:
    """A summary holds the totals of a run. They are exact, even when the list of findings is capped."""

    rows: int
    # Tokens are counted before any truncation or fix, and only with a model.
    tokens: int | None
    supervised_tokens: int | None
    errors: int
    warnings: int
    infos: int
    by_rule: dict[str, int]
    # None if the files are for several, or for none that is known.
    task: str | None


class Report:
    """A report holds the result of a run. `print` shows it as text, and a notebook as HTML."""

    def __init__(self, outcome: Outcome, read_rejects: Callable[[], bytes] = bytes) -> None:
        self._outcome = outcome
        self._read_rejects = read_rejects

    @property
    def passed(self) -> bool:
        """This is true if the command line would have exited with 0."""
        return not self._outcome.failed

    @property
    def findings(self) -> list[Finding]:
        """The findings come in file and row order, up to `max_findings` for each rule."""
        return self._outcome.listed

    @property
    def skipped(self) -> list[Skipped]:
        """These checks could not run, or not in full."""
        return list(self._outcome.skipped)

    @property
    def summary(self) -> Summary:
        outcome, totals = self._outcome, self._outcome.as_read
        return Summary(
            rows=outcome.rows,
            tokens=totals.tokens if totals else None,
            supervised_tokens=outcome.supervised(totals),
            errors=outcome.total("error"),
            warnings=outcome.total("warning"),
            infos=outcome.total("info"),
            by_rule=dict(outcome.by_rule),
            task=outcome.task_name,
        )

    @cached_property
    def rejects(self) -> list[dict[str, Any]]:
        """`prepare` left out these rows. Each has its reasons, as in rejects.jsonl."""
        return [json.loads(line) for line in self._read_rejects().splitlines()]

    def raise_for_errors(self) -> None:
        """Raise FindingsError if there is an error, or if the run did not pass."""
        if self._outcome.total("error") or not self.passed:
            raise FindingsError(_complaint(self._outcome), self)

    def render(self, format: str = "text") -> str:
        """Render the report in one of the formats of `tokcheck lint --format`."""
        if format not in formats.FORMATS:
            raise TokcheckError(f"format cannot be {format!r}: choose from {', '.join(formats.FORMATS)}.")
        return formats.render(self._outcome, format)

    def __str__(self) -> str:
        return self.render().removesuffix("\n")

    def __repr__(self) -> str:
        return f"<tokcheck.Report {plain(verdict(self._outcome))}>"

    def _repr_html_(self) -> str:
        # In a frame, so that neither the page's styles nor the notebook's reach the other.
        page = html.escape(self.render("html"))
        frame = 'title="tokcheck" sandbox="allow-scripts" width="100%" height="700" frameborder="0"'
        return f'<iframe {frame} srcdoc="{page}"></iframe>'


class FindingsError(TokcheckError):
    """The data did not pass. `report` is None only in another process than the one that raised it."""

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report

    def __reduce__(self) -> tuple[Any, ...]:
        return FindingsError, self.args


def _complaint(outcome: Outcome) -> str:
    lines = [plain(verdict(outcome)) if outcome.failed else "The data has errors."]
    for group in group_findings(outcome):
        if group.severity in ("error", outcome.settings.fail_on):
            places = listed(dict.fromkeys(map(location, group.findings[:_PLACES_SHOWN])))
            more = ", ..." * (group.total > _PLACES_SHOWN)
            first = shortened(group.findings[0].message, 200)
            lines.append(plain([f"  {group.rule} ({group.total:,}) at {places}{more}: {first}"]))
    if outcome.failing_skips:
        lines += (plain([f"  skipped: {text}"]) for text in skipped_texts(outcome))
    return "\n".join(lines)
