"""Choose the findings to list where a format has no room for all."""

from collections import Counter
from collections.abc import Callable, Sequence

from tokcheck.core.finding import SEVERITIES, Finding


def most_telling(findings: Sequence[Finding], most: int) -> list[Finding]:
    """Take the most severe findings, and one of each rule before two of any. They keep their order."""
    seen: Counter[tuple[str, str]] = Counter()
    ranks = []
    for at, finding in enumerate(findings):
        seen[finding.rule, finding.severity] += 1
        ranks.append((SEVERITIES.index(finding.severity), seen[finding.rule, finding.severity], at))
    return [findings[at] for at in sorted(at for _, _, at in sorted(ranks)[:most])]


def fitted(render: Callable[[int], str], most: int, limit: int, size: Callable[[bytes], int] = len) -> str:
    """Render with up to `most` findings, and halve that until the report's size is under the limit."""
    while size((text := render(most)).encode()) >= limit and most:
        most //= 2
    return text
