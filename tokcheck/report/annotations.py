"""Place findings as CI services want them: on a line of a file of the repository, with a fingerprint."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import xxhash

from tokcheck.commands.outcome import Outcome
from tokcheck.core.finding import Finding
from tokcheck.core.wording import storable
from tokcheck.report.lines import plain
from tokcheck.report.summary.verdict import skipped_texts, verdict
from tokcheck.report.visible import clip, shortened, visible

_EXCERPT_WIDTH = 160


@dataclass(frozen=True)
class Annotation:
    finding: Finding
    # From the root of the repository, with forward slashes.
    path: str
    line: int
    # No other annotation of the report has it.
    fingerprint: str

    @property
    def message(self) -> str:
        """The message starts with the field, and with the row where the line does not tell it."""
        finding = self.finding
        row = f"row {finding.row}" if finding.row and finding.row != finding.line else ""
        where = ", ".join(filter(None, (row, (finding.field or "")[:80])))
        return shortened(f"{where}: {finding.message}" if where else finding.message)

    @property
    def details(self) -> str:
        """The details are the message, the excerpt and the hint, each on a line."""
        excerpt = self.finding.excerpt
        quoted = [f"| {''.join(clip(excerpt, _EXCERPT_WIDTH))}"] if excerpt else []
        return "\n".join([self.message, *quoted, f"hint: {shortened(self.finding.hint)}"])


def annotations(outcome: Outcome, findings: Sequence[Finding]) -> Iterator[Annotation]:
    """Annotate findings. One about the model stands on the trainer's config or the first data file."""
    here = Path.cwd().resolve()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    in_repository = cache(lambda path: _from_root(path, root))
    fallback = storable(outcome.training.file if outcome.training else outcome.files[0].source.path)
    seen: Counter[str] = Counter()
    for finding in findings:
        path = in_repository(finding.path or fallback)
        subject = finding.fingerprint + (path if finding.path and not finding.row else "")
        seen[subject] += 1
        name = xxhash.xxh3_128_hexdigest(f"{subject}:{seen[subject]}".encode())
        yield Annotation(finding, path, finding.line or 1, name)


def closing_words(outcome: Outcome, listed: int) -> list[str]:
    """Say what a list of findings does not: the verdict, what it leaves out, and what was not checked."""
    words = [plain(verdict(outcome))]
    if unlisted := outcome.counts.total() - listed:
        words.append(f"Findings that are not listed here: {unlisted:,}. The text report counts them by rule.")
    return words + [f"Skipped: {visible(text)}" for text in skipped_texts(outcome)]


def _from_root(path: str, root: Path) -> str:
    # A sheet or a split is named after its file, in brackets.
    path = next((each for each in (path, path.rpartition("[")[0]) if each and os.path.lexists(each)), path)
    if "://" in path or (path.startswith("<") and not os.path.lexists(path)):
        return path
    # A link out of the repository, as DVC and git-annex make, is itself what git knows.
    real = Path(path).resolve()
    is_tracked = real.is_relative_to(root) and not {".git", ".dvc"} & set(real.relative_to(root).parts)
    return Path(os.path.relpath(real if is_tracked else Path(path).absolute(), root)).as_posix()
