"""`vocab extend --resize-model` saves the model with an embedding row for each new token."""

import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tokcheck.commands.vocab.folder import Addition
from tokcheck.core.errors import TokcheckError, first_line
from tokcheck.model.loading.resolve import can_reach
from tokcheck.model.loading.spec import Reference
from tokcheck.model.model import Model


def require_torch() -> None:
    if find_spec("torch") is None:
        raise TokcheckError("--resize-model needs torch: run `pip install torch`.")


def own_vocabulary_size(model: Model) -> int:
    """Count the tokens that the weights were trained with, which --tokenizer may only have added to."""
    own = Model(model.base, model.base, None, model.now) if model.training is not model.base else model
    if not own.reference.vocabulary().items() <= model.reference.vocabulary().items():
        raise TokcheckError(
            f"{model.training.reference.name} has other ids than {model.name} was trained with, and resizing "
            "cannot fix that: leave out --tokenizer."
        )
    return own.vocabulary_size


def save_resized(reference: Reference, new: Sequence[Addition], trained: int, folder: Path) -> int:
    """Save the model and give its number of rows. The first `trained` stay, and so do spare ones."""
    import torch

    model = _load(reference)
    before = model.get_input_embeddings().weight.shape[0]
    rows: int = max(before, max(token.id for token in new) + 1)
    model.resize_token_embeddings(rows, mean_resizing=False)
    with torch.no_grad():
        for table in _tables(model, rows):
            # Rows that the tokenizer had outgrown already would otherwise be random.
            table[before:] = table[:before].float().mean(0).to(table.dtype)
            for token in (each for each in new if each.id >= trained):
                table[token.id] = table[token.piece_ids].float().mean(0).to(table.dtype)
    try:
        model.save_pretrained(folder)
    except Exception as error:  # safetensors has an error of its own for a full disk.
        raise TokcheckError(f"Cannot save the resized model: {first_line(error)}.") from None
    return rows


def _tables(model: Any, rows: int) -> list[Any]:
    """List the tensors with an entry for each token: the embeddings, an untied output layer, its bias."""
    output = model.get_output_embeddings()
    tensors = [model.get_input_embeddings().weight]
    tensors += (getattr(output, name, None) for name in ("weight", "bias"))
    if (bias := getattr(model, "final_logits_bias", None)) is not None:
        tensors.append(bias[0])
    distinct = {each.data_ptr(): each for each in tensors if each is not None and len(each) == rows}
    return list(distinct.values())


def _load(reference: Reference) -> Any:
    import transformers

    transformers.utils.logging.disable_progress_bar()
    options = {
        "revision": reference.revision,
        "trust_remote_code": reference.trust_remote_code,
        "local_files_only": not can_reach(reference),
    }
    try:
        with warnings.catch_warnings(action="ignore"):
            config = transformers.AutoConfig.from_pretrained(reference.name, **options)
            # The class that it was saved from, so that its head is kept.
            named = (getattr(transformers, name, None) for name in config.architectures or ())
            loader = next(filter(None, named), transformers.AutoModelForCausalLM)
            return loader.from_pretrained(reference.name, dtype="auto", **options)
    except Exception as error:
        raise TokcheckError(
            f"The weights of {reference.name} do not load ({first_line(error)}): leave out --resize-model."
        ) from None
