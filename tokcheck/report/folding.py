"""Decide what the first screen leaves out, and sum up the safe style fixes in one line."""

from collections import Counter

from tokcheck.commands.outcome import Outcome
from tokcheck.core.finding import SEVERITIES
from tokcheck.core.wording import count, listed
from tokcheck.report.groups import STYLE, Group, can_fix_in_place, fixing_command, group_findings
from tokcheck.report.layout import grouped

_FRAGMENTED_TERM = "vocab/fragmented-term"


def is_asked_for(rule: str, outcome: Outcome) -> bool:
    """Tell whether the user selected this rule or its family by name, and so wants to see its findings."""
    settings = (file.context.settings for file in outcome.files)
    names = {name for each in settings for name in (*each.select, *each.extend_select)}
    return rule in names or rule.partition("/")[0] in names


def terms_matter(outcome: Outcome) -> bool:
    """Tell whether split terms are worth a look. In ordinary data, some words always split."""
    return (
        "vocab/fragmented-corpus" in outcome.by_rule
        or any(term.in_glossary for term in outcome.terms)
        or is_asked_for(_FRAGMENTED_TERM, outcome)
    )


def divided(outcome: Outcome, keeps_terms: bool = False) -> tuple[list[Group], list[Group]]:
    """Give the groups that a report for people lists, and those that it folds into one line.

    Split terms are in neither unless it `keeps_terms`, since the summary has them when they matter.
    """
    groups = group_findings(outcome)
    if outcome.settings.max_findings is not None:
        return groups, []
    own = [each for each in groups if keeps_terms or (each.rule, each.severity) != (_FRAGMENTED_TERM, "info")]
    by_folding = grouped((_is_folded(each, outcome), each) for each in own)
    return by_folding.get(False, []), by_folding.get(True, [])


def _is_folded(group: Group, outcome: Outcome) -> bool:
    """Tell whether a group goes into the line of style fixes. `fix` and `prepare` have applied theirs."""
    # A warning with no safe fix needs a person, so it must not be lost among those that have one.
    enough = all if group.severity == "warning" else any
    has_safe_fix = enough(each.fix == "safe" for each in group.findings) and not outcome.written
    return group.is_style and has_safe_fix and not is_asked_for(group.rule, outcome)


def style_summary(groups: list[Group], outcome: Outcome) -> str:
    """Count the findings of the folded groups, and say what they are about and what fixes them."""
    totals, topics = Counter[str](), Counter[str]()
    for group in groups:
        totals[group.severity] += group.total
        topics[next(topic for start, topic in STYLE.items() if group.rule.startswith(start))] += group.total
    counts = " and ".join(count(totals[each], each) for each in SEVERITIES if totals[each])
    command = fixing_command(outcome, can_fix_in_place(outcome) and not outcome.fixed)
    *others, last = (topic for topic, _ in topics.most_common())
    return (
        f"{counts} about {f'{listed(others)} and ' * bool(others)}{last}. {command} applies the safe fixes."
    )
