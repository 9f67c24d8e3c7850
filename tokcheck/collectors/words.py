"""These count a dataset's words, and the terms of a glossary, for the files of each model."""

from dataclasses import dataclass

from msgspec.structs import replace

from tokcheck.analysis.patterns import screen_for
from tokcheck.analysis.secrets import secret_rule, secrets_masked
from tokcheck.analysis.vocab.glossary import Mentions, add_mentions, find_mentions
from tokcheck.analysis.vocab.words import WordCounts, WordTally, count_words
from tokcheck.batch.checked import CheckedBatch, Collector
from tokcheck.batch.rows import Batch
from tokcheck.core.rule import Place
from tokcheck.core.screen import Screen


@dataclass(frozen=True)
class Words(Collector[WordCounts | None, WordTally]):
    # Count the rows that have each word, whatever its letter case.
    folds_rows: bool = False

    scope = "model"

    def start(self) -> WordTally:
        return WordTally()

    def collect(self, checked: CheckedBatch) -> WordCounts | None:
        folds_rows = self.folds_rows or (checked.job.context.settings.min_rows or 0) > 2
        return count_words(_without_secrets(checked.batch), folds_rows)

    def merge(self, total: WordTally, part: WordCounts | None, before: Place) -> WordTally:
        if part:
            total.add(part, before.file, before.row, before.line)
        return total


@dataclass(frozen=True)
class TermMentions(Collector[dict[str, Mentions], dict[str, Mentions]]):
    glossary: tuple[str, ...] = ()

    scope = "model"

    def start(self) -> dict[str, Mentions]:
        return {}

    def collect(self, checked: CheckedBatch) -> dict[str, Mentions]:
        return find_mentions(checked.batch.text, self.glossary) if self.glossary else {}

    def merge(
        self, total: dict[str, Mentions], part: dict[str, Mentions], before: Place
    ) -> dict[str, Mentions]:
        add_mentions(total, part, before)
        return total


def _without_secrets(batch: Batch) -> Screen:
    """Mask the secrets in the batch's text, or a key that recurs would be listed as a term."""
    suspects = {id(field) for _, field in batch.matching(screen_for(secret_rule()[0]))}
    if not suspects:
        return batch.text
    fields = (
        replace(each, text=secrets_masked(each.text)) if id(each) in suspects else each
        for each in batch.text.fields
    )
    return Screen(batch.text.rows, list(fields))
