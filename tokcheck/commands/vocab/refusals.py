"""Why a tokenizer cannot be extended, or a marker cannot be a special token."""

import json
from collections.abc import Sequence

from tokcheck.analysis.vocab.extension.growing import KINDS
from tokcheck.collectors.words import TermMentions
from tokcheck.commands.vocab.reading import Reading
from tokcheck.core.errors import TokcheckError
from tokcheck.core.wording import place_in_run
from tokcheck.model.model import Model


def require_extensible(model: Model, markers: Sequence[str]) -> None:
    name, backend = model.training.reference.name, model.tokenizer.backend
    if model.hosted:
        raise TokcheckError(f"{model.name} is a service's model, and its vocabulary cannot be changed.")
    if backend is None or json.loads(backend)["model"]["type"] not in KINDS:
        raise TokcheckError(
            f"{name} cannot be extended: that takes a plain BPE, WordPiece or Unigram tokenizer."
        )
    known = model.reference.vocabulary()
    for marker in markers:
        if marker in known:
            raise TokcheckError(f"{name} has the token {marker} already: leave it out of --special.")
        if any(marker in template for template in model.templates.values()):
            raise TokcheckError(
                f"The chat template writes {marker} as text, and would change: choose another."
            )


def own_vocabulary_size(model: Model) -> int:
    """Of the tokenizer that the weights were trained with, which --tokenizer may only have added to."""
    own = Model(model.base, model.base, None, model.now) if model.training is not model.base else model
    if not own.reference.vocabulary().items() <= model.reference.vocabulary().items():
        raise TokcheckError(
            f"{model.training.reference.name} has other ids than {model.name} was trained with, so resizing "
            "cannot make the two fit: leave out --tokenizer."
        )
    return own.vocabulary_size


def refuse_markers_in_text(markers: Sequence[str], reading: Reading) -> None:
    mentions = reading.total(TermMentions)
    for marker in filter(mentions.__contains__, markers):
        at = mentions[marker].first
        first = place_in_run(reading.outcome.files[at.file].source.path, at.row, at.line)
        raise TokcheckError(
            f"{marker} already occurs in the text, first at {first}, where it would become a control token. "
            "Choose another marker, and let --prompt write it."
        )
