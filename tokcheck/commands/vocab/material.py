"""`vocab sweep` and `vocab train` learn from this material: a sample of the text, and its domain."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from tokcheck.analysis.vocab.corpus import Corpus
from tokcheck.analysis.vocab.domains import DOMAINS, Domain, domain_named, looks_like_dna, looks_like_prose
from tokcheck.batch.job import FileJob
from tokcheck.commands.vocab.reading import Reading, read_corpus
from tokcheck.core.errors import TokcheckError
from tokcheck.core.keys import find_key, spelling
from tokcheck.core.row import Row
from tokcheck.engine.observer import Observer
from tokcheck.engine.plan import Plan
from tokcheck.engine.planning import replanned
from tokcheck.io.sources.sample import first_rows

# Unigram training takes most of a minute for each megabyte of sequences.
_UNIGRAM_MEGABYTES = 2


@dataclass(frozen=True)
class Material:
    reading: Reading
    domain: Domain
    corpus: Corpus


def read_material(
    plan: Plan,
    observer: Observer,
    named: str | None,
    megabytes: float | None,
    markers: tuple[str, ...] = (),
    for_unigram: bool = False,
) -> Material:
    """Read the sample. With no domain `named`, DNA is told by its letters and SMILES by its column."""
    candidates = [domain_named(named)] if named else list(DOMAINS.values())
    samples = cache(lambda at: first_rows(plan.files[at].source))
    columns = [
        None if job.converter.row_format else _domain_column(samples(at), candidates)
        for at, job in enumerate(plan.files)
    ]
    if any(columns):
        plan = replanned(plan, [{"text": each} if each else {} for each in columns], observer)
    readable = (_texts(samples(at), job) for at, job in enumerate(plan.files) if job.converter.row_format)
    texts = next(readable, [])
    is_dna = looks_like_dna(texts)
    read = {spelling(column) for job in plan.files for column in job.converter.columns}
    has_smiles = not read.isdisjoint(map(spelling, DOMAINS["smiles"].columns))
    domain = candidates[0] if named else DOMAINS["dna" if is_dna else "smiles" if has_smiles else "text"]
    fits = {"text": True, "dna": is_dna, "smiles": not looks_like_prose(texts)}
    if texts and not fits[domain.name]:
        raise TokcheckError(
            f"The text is not {domain.label}: it begins {texts[0][:30]!r}. Name its column with --text, "
            "or give another --domain."
        )
    if for_unigram and domain.name != "text":
        megabytes = megabytes or _UNIGRAM_MEGABYTES
    reading, corpus = read_corpus(plan, observer, domain.sampling.up_to(megabytes), markers)
    return Material(reading, domain, corpus)


def _domain_column(rows: list[Row], domains: Sequence[Domain]) -> str | None:
    """Find a domain's usual column in a table of no known row format."""
    names = [name for each in domains for name in each.columns]
    return next(filter(None, (find_key(row.record or {}, name) for row in rows[:1] for name in names)), None)


def _texts(rows: list[Row], job: FileJob) -> list[str]:
    job.converter.convert_rows(rows)
    return [field.text for row in rows if row.example for field in row.example.fields if field.text.strip()]
