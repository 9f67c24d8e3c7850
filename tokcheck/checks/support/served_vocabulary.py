"""Compare the vocabulary that a model is trained with and the one that it will be served with."""

import json
from collections.abc import Iterator

from tokcheck.core.wording import count, listed, quoted
from tokcheck.model.model import Model
from tokcheck.targets.servers.deployment import Deployment
from tokcheck.targets.servers.gguf_file import GgufFile


def vocabulary_differences(deployment: Deployment) -> Iterator[str]:
    """Yield each difference as a predicate of the deployment, the worst first."""
    model, gguf, folder = deployment.trained, deployment.gguf, deployment.folder
    trained = model.reference.vocabulary()
    if gguf:
        served = {token: id for id, token in enumerate(gguf.tokens)}
        # The converter writes the spaces of an added token as spaces.
        served |= {
            token: id
            for token, id in trained.items()
            if "▁" in token and gguf.tokens[id : id + 1] == [token.replace("▁", " ")]
        }
    elif folder:
        served = folder.reference.vocabulary()
    else:
        return
    by_id = sorted(trained, key=trained.__getitem__)
    if missing := [token for token in by_id if token not in served]:
        yield f"lacks {count(len(missing), 'token')} of the training vocabulary: {_some(missing)}"
    if moved := [token for token in by_id if served.get(token, trained[token]) != trained[token]]:
        first = f"{_some(moved[:1])} is {served[moved[0]]:,}, and was trained as {trained[moved[0]]:,}"
        yield f"gives other ids to {count(len(moved), 'token')}: {first}"
    if gguf:
        yield from _unreachable(model, gguf)
    elif folder:
        yield from _of_folder(model, folder)


def _unreachable(model: Model, gguf: GgufFile) -> Iterator[str]:
    """Find tokens that a GGUF file has, and that llama.cpp would not make of their text."""
    whole = set(gguf.whole_tokens)
    if plain := [each.text for each in model.control_tokens if each.id not in whole]:
        yield f"marks {_some(plain)} as ordinary, so a prompt splits it into pieces"
    if gguf.merges and (lacking := len(_merges(model) - set(gguf.merges))):
        yield f"lacks {count(lacking, 'merge')}, so it can never produce some of the tokens"


def _of_folder(model: Model, folder: Model) -> Iterator[str]:
    rows = folder.config.embedding_rows
    if rows and rows < model.vocabulary_size and rows != model.config.embedding_rows:
        yield f"has {rows:,} embedding rows, and training has {model.vocabulary_size:,} tokens"
    whole = {each.text for each in folder.tokenizer.added_tokens}
    if plain := [each.text for each in model.control_tokens if each.text not in whole]:
        yield f"has {_some(plain)} among its ordinary tokens, so a prompt splits it into pieces"
    if (own := _merges(folder)) and (lacking := len(_merges(model) - own)):
        yield f"lacks {count(lacking, 'merge')}, so it can never produce some of the tokens"


def _merges(model: Model) -> set[str]:
    merges = json.loads(model.tokenizer.backend)["model"].get("merges", []) if model.tokenizer.backend else []
    return {each for each in merges if isinstance(each, str)}


def _some(tokens: list[str]) -> str:
    return listed((quoted(token.replace("Ġ", " ").replace("▁", " ")) for token in tokens), 3)
