"""A domain is the kind of data that a new tokenizer is for."""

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
    # The columns that are read from a table of no known row format.
    columns: tuple[str, ...]
    # What its notation allows. Text is bytes.
    alphabet: str
    sampling: Sampling
    # The ends of the sweep, and the first size and the step of the paper's. The defaults suit sequences.
    ends: tuple[int, int] = (250, 32_000)
    paper_steps: tuple[int, int] = (500, 500)


# A sequence is one long word, and training on those takes many times the memory that prose does.
DOMAINS = {
    "text": Domain("text", "text", (), "", Sampling(), ends=(500, 256_000), paper_steps=(2000, 2500)),
    "dna": Domain("dna", "DNA", ("sequence", "seq", "dna"), NUCLEOTIDES, Sampling(10, piece=500)),
    "smiles": Domain("smiles", "SMILES", ("smiles", "canonical_smiles", "smi"), _SMILES, Sampling(20)),
}


def domain_named(name: str) -> Domain:
    if name.lower() not in DOMAINS:
        advice = did_you_mean(name, DOMAINS)
        raise TokcheckError(f'--domain cannot be "{name}": choose from {", ".join(DOMAINS)}.{advice}')
    return DOMAINS[name.lower()]


def looks_like_dna(texts: Sequence[str]) -> bool:
    letters = "".join("".join(text[:2000].split()) for text in texts[:1000]).encode(errors="replace")
    return bool(letters) and len(letters.translate(None, _BASES)) <= (1 - _MOSTLY) * len(letters)


def looks_like_prose(texts: Sequence[str]) -> bool:
    sample = [text[:2000].strip() for text in texts[:1000]]
    return sum(text.count(" ") for text in sample) > 0.05 * sum(map(len, sample))
