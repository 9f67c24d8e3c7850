"""Choose the findings to list where a format has no room for all."""

from collections import Counter
from collections.abc import Callable, Sequence

from tokcheck.core.finding import SEVERITIES, Finding


def most_telling(findings: Sequence[Finding], most: int) -> list[Finding]:
    """The most severe, and among those one of each rule before two of any. They keep their order."""
    seen: Counter[tuple[str, str]] = Counter()
    ranks = []
    for at, finding in enumerate(findings):
        seen[finding.rule, finding.severity] += 1
        ranks.append((SEVERITIES.index(finding.severity), seen[finding.rule, finding.severity], at))
    return [findings[at] for at in sorted(at for _, _, at in sorted(ranks)[:most])]


def fitted(render: Callable[[int], str], most: int, fits: Callable[[bytes], bool]) -> str:
    """Halve the number that `render` is given until its text fits."""
    while not fits((text := render(most)).encode()) and most:
        most //= 2
    return text
