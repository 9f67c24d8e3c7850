"""The text report leads with what would hurt training, folds the style fixes, and then gives the summary."""

import sys
from collections.abc import Generator, Iterator

from tokcheck.commands.outcome import Fixed, Outcome
from tokcheck.core.wording import count, listed, place_in_run, quoted
from tokcheck.report.code import loading_lines
from tokcheck.report.folding import divided, is_asked_for, style_summary
from tokcheck.report.groups import (
    Group,
    finding_lines,
    group_findings,
    hunk_lines,
    location,
    place_and_field,
    rule_heading,
)
from tokcheck.report.layout import entry_lines
from tokcheck.report.lines import PIPED_WIDTH, Line, Prose, plain
from tokcheck.report.statistics import statistics_lines
from tokcheck.report.summary.entries import entries
from tokcheck.report.summary.verdict import verdict

ENDINGS = (".txt",)

# With the summary, about two screens.
_FINDING_LINES = 66
_MOST_SHOWN = {"error": 5, "warning": 3, "info": 2}
_MORE_FINDINGS = "For more, add --max-findings 0 or run `tokcheck view`. `tokcheck rules ID` explains a rule."


def render(outcome: Outcome) -> str:
    return "\n".join(map(plain, text_lines(outcome, PIPED_WIDTH)))


def text_lines(outcome: Outcome, width: int) -> Iterator[Line]:
    if outcome.fixed:
        yield from _diff_lines(outcome.fixed)
    some_hidden = yield from body_lines(outcome, width)
    yield []
    yield from _closing_lines(outcome, some_hidden)


def body_lines(outcome: Outcome, width: int) -> Generator[Line, None, bool]:
    """Give the findings and the summary, and return whether any findings were left out."""
    if outcome.settings.statistics:
        yield from statistics_lines(outcome)
        some_hidden = False
    else:
        some_hidden = yield from findings_lines(outcome, width)
    yield from entry_lines(entries(outcome), width)
    return some_hidden


def findings_lines(outcome: Outcome, width: int) -> Generator[Line, None, bool]:
    """List the findings by rule, and return whether any were left out."""
    groups, folded = divided(outcome)
    if outcome.settings.max_findings is None:
        _share_the_screen(groups, width, outcome)
    else:
        for group in groups:
            group.shown = len(group.findings)
    for at, group in enumerate(groups):
        if at and group.shown and not groups[at - 1].shown:
            yield []
        yield from _group_lines(group, width)
    if folded:
        yield Prose([("style", "bold blue"), f": {style_summary(folded, outcome)}"])
    if folded or (groups and not groups[-1].shown):
        yield []
    return bool(folded) or any(group.shown < group.total for group in groups)


def _share_the_screen(groups: list[Group], width: int, outcome: Outcome) -> None:
    """Give every rule a line, then while there is room a finding in full, worst first, then another.

    An info keeps to its one line, unless its rule was asked for.
    """
    expanded = [group for group in groups if group.severity != "info" or is_asked_for(group.rule, outcome)]
    for shown in range(1, max(_MOST_SHOWN.values()) + 1):
        for group in expanded:
            if shown <= min(len(group.findings), _MOST_SHOWN[group.severity]):
                group.shown = shown
                lines = (line for each in groups for line in _group_lines(each, width))
                if sum(_height(line, width) for line in lines) > _FINDING_LINES:
                    group.shown -= 1
                    return


def _height(line: Line, width: int) -> int:
    """Estimate how many lines of the screen a line takes."""
    return -(-len(plain(line)) // width) or 1 if isinstance(line, Prose) and sys.stdout.isatty() else 1


def _group_lines(group: Group, width: int) -> Iterator[Line]:
    heading, first = rule_heading(group.severity, group.rule), group.findings[0]
    if group.total > 1:
        heading.append(f" ({group.total:,})")
    if not group.shown:
        place: Line = [", first at " if group.total > 1 else " at ", (location(first), "cyan")]
        # A message about the model speaks of its excerpt, for which there is no room.
        rest = [*place, f": {first.message}"] if first.path else [f": {group.summary.removesuffix('.')}"]
        # An excerpt that is all culprit, such as the text that a template adds, is what the message means.
        quote = first.excerpt if first.path and not first.row else None
        is_whole = quote and not (quote.before or quote.after)
        yield Prose([*heading, *rest, f": {quoted(quote.culprit)}" if quote and is_whole else ""])
        return

    yield Prose([*heading, f": {group.summary.removesuffix('.')}"])
    shown = group.findings[: group.shown]
    for finding in shown:
        yield from finding_lines(finding, width)
    if group.total > len(shown):
        yield [(f"  and {group.total - len(shown):,} more", "dim")]
    for hint, remedy in dict.fromkeys((each.hint, group.remedies.get(each.fix)) for each in shown):
        yield Prose(["  ", ("hint:", "green"), f" {hint} {remedy}" if remedy else f" {hint}"])
    yield []


def _closing_lines(outcome: Outcome, some_hidden: bool) -> Iterator[Line]:
    """Give the verdict, and what to do next."""
    hints: list[Line] = [Prose([(_MORE_FINDINGS, "dim")])] * some_hidden
    written, fixed = outcome.written, outcome.fixed
    if written and written.folder and not written.is_in_memory and outcome.files[0].context.export.is_dataset:
        yield from (*hints, Prose([*verdict(outcome), " To use them:"]), [])
        for code in loading_lines(outcome, written):
            yield [code]
        return
    if fixed and fixed.files:
        files = listed(fixed.files) if len(fixed.files) < 3 else count(len(fixed.files), "file")
        would = f"Without --diff, {files} would be rewritten, with this verdict:"
        yield [would if fixed.is_diff else f"Rewrote {files}."]
    yield Prose(verdict(outcome))
    # Repeat the hint of the rule that rejected the most, whose finding may be a screen away.
    for rule, _ in (
        written.rejected_by_rule.most_common() if written and written.refusal and not written.is_short else ()
    ):
        errors = (each for each in outcome.findings if (each.rule, each.severity) == (rule, "error"))
        if finding := next(errors, None):
            yield Prose([f"For {rule}: {finding.hint}"])
            break
    yield from hints


def passing_line(outcome: Outcome) -> Line:
    """Sum up a run that passed in one line, for --quiet."""
    groups = [each for each in group_findings(outcome) if each.severity != "info"]
    rules = listed((f"{each.rule} ({each.total:,})" for each in groups), 3)
    rewrote = f"Rewrote {listed(outcome.fixed.files, 2)}. " if outcome.fixed and outcome.fixed.files else ""
    return [rewrote, *verdict(outcome), f" The warnings are {rules}." * bool(groups)]


def _diff_lines(fixed: Fixed) -> Iterator[Line]:
    """Show each edit of `fix --diff` in the text around it, before and after."""
    for path, at, hunk in fixed.edits:
        place = place_in_run(path, at.row, at.line) if at else path
        yield [*place_and_field(place, hunk.field), "  ", (", ".join(hunk.rules), "bold")]
        yield from hunk_lines(hunk)
        yield []
