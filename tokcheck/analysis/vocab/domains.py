"""The kinds of data that a new tokenizer can be for."""

from collections.abc import Sequence

from msgspec import Struct

from tokcheck.analysis.vocab.corpus import Sampling
from tokcheck.core.errors import TokcheckError, did_you_mean

# With IUPAC's codes for a base that is in doubt.
NUCLEOTIDES = "ACGTUNRYKMSWBDHV"
_SMILES = "ABCDEFGHIKLMNOPRSTUVWXYZabcdefghiklmnoprstuvy0123456789()[]=#$:/\\.+-@%*"
_BASES = b"ACGTUNacgtun"
_MOSTLY = 0.9


class Domain(Struct, frozen=True):
    name: str
    label: str
    # The columns that are read from a table of no known shape.
    columns: tuple[str, ...]
    # What its notation allows. Text is bytes.
    alphabet: str
    sampling: Sampling
    # The ends of the sweep, and the first size and the step of the paper's.
    smallest: int
    largest: int
    paper_start: int
    paper_step: int


# A sequence is one long word, and training on those takes many times the memory that prose does.
DOMAINS = {
    each.name: each
    for each in (
        Domain("text", "text", (), "", Sampling(), 500, 256_000, 2000, 2500),
        Domain(
            "dna",
            "DNA",
            ("sequence", "seq", "dna"),
            NUCLEOTIDES,
            Sampling(10, piece=500),
            250,
            32_000,
            500,
            500,
        ),
        Domain(
            "smiles",
            "SMILES",
            ("smiles", "canonical_smiles", "smi"),
            _SMILES,
            Sampling(20),
            250,
            32_000,
            500,
            500,
        ),
    )
}


def domain_named(name: str) -> Domain:
    if name.lower() not in DOMAINS:
        raise TokcheckError(
            f'--domain cannot be "{name}": choose from {", ".join(DOMAINS)}.{did_you_mean(name, DOMAINS)}'
        )
    return DOMAINS[name.lower()]


def looks_like_dna(texts: Sequence[str]) -> bool:
    letters = "".join("".join(text[:2000].split()) for text in texts[:1000]).encode(errors="replace")
    return bool(letters) and len(letters.translate(None, _BASES)) <= (1 - _MOSTLY) * len(letters)


def looks_like_prose(texts: Sequence[str]) -> bool:
    sample = [text[:2000].strip() for text in texts[:1000]]
    return sum(text.count(" ") for text in sample) > 0.05 * sum(map(len, sample))
