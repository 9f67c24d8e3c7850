"""Find tokens whose embeddings were never trained, reading only those tensors and without torch.

The tensors are mapped with numpy, because `safetensors.safe_open` needs the whole file on disk, and
cannot give bfloat16 without torch.
"""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokcheck.core.errors import first_line
from tokcheck.core.patterns import regex
from tokcheck.model.loading.hub import read_json
from tokcheck.model.loading.older import streamed
from tokcheck.model.loading.spec import Reference
from tokcheck.model.model import Model

_EMBEDDINGS = regex(
    r"(?:^|\.)(?:embed_tokens|wte|word_embeddings|shared|tok_embeddings|embed_in|embed_out|lm_head|output)\.weight$"
)
_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
# Rows that training never touched decay together. Set on SmolLM2, whose chat tokens score 0.999 in the base
# model and 0.975 in the instruct one. The third neighbour asks for a cluster, and not one similar token.
_ALIKE = 0.99
_NEIGHBOUR = 3
_BLOCK_ROWS = 4096
_MAX_ANCHORS = 1024
# The format's own limit.
_MAX_HEADER_BYTES = 100_000_000


class WeightsError(Exception):
    """The message says why the embeddings cannot be read, as a clause."""


class Untrained(Struct, frozen=True):
    id: int
    token: str
    model: str


def untrained_tokens(model: Model, used: NDArray[np.intp]) -> list[Untrained]:
    """List those of the ids in use that are untrained in the input or the output embeddings."""
    if (adapter := model.base.adapter) and (adapter.trains_embeddings or adapter.adds_tokens):
        raise WeightsError(
            f"the adapter {model.name} changes the embeddings; merge it into its base model to check them"
        )
    anchors = np.array([token.id for token in model.base.tokenizer.added_tokens], np.intp)
    found: set[int] = set()
    for matrix in _matrices(model.base.weights_source):
        inside = used[used < len(matrix)]
        found.update(_untrained_rows(matrix, inside, anchors[anchors < len(matrix)]).tolist())
    return [Untrained(id, model.reference.decode([id]), model.name) for id in sorted(found)]


def _untrained_rows(
    matrix: NDArray[Any], used: NDArray[np.intp], added: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Find the rows in use that are zero, or lie in a tight cluster.

    Comparing all rows with all would take hours. So each added token in use is compared with every row, and
    each other token only with the added ones, among which are the reserved tokens that form the cluster.
    """
    blocks = [slice(start, start + _BLOCK_ROWS) for start in range(0, len(matrix), _BLOCK_ROWS)]
    mean = sum(_floats(matrix[block]).sum(axis=0, dtype=np.float64) for block in blocks) / len(matrix)

    def directions(rows: NDArray[Any]) -> NDArray[np.float32]:
        centred = _floats(rows) - np.float32(mean)
        unit: NDArray[np.float32] = centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-20)
        return unit

    anchors = np.concatenate([np.intersect1d(added, used), np.setdiff1d(added, used)])[:_MAX_ANCHORS]
    pointing = directions(matrix[anchors])
    neighbours, is_zero = np.zeros(len(matrix), int), np.zeros(len(matrix), bool)
    of_anchors = np.zeros(len(anchors), int)
    for block in blocks:
        alike = directions(matrix[block]) @ pointing.T > _ALIKE
        neighbours[block], is_zero[block] = alike.sum(axis=1), ~_floats(matrix[block]).any(axis=1)
        of_anchors += alike.sum(axis=0)
    neighbours[anchors] = of_anchors - 1  # Each is like itself.
    return used[(neighbours[used] >= _NEIGHBOUR) | is_zero[used]]


def _floats(rows: NDArray[Any]) -> NDArray[np.float32]:
    if rows.dtype == np.uint16:  # A bfloat16 is the upper half of a float32.
        return (rows.astype(np.uint32) << 16).view(np.float32)
    return rows.astype(np.float32)


def _matrices(reference: Reference) -> Iterator[NDArray[Any]]:
    """Yield the input and output embeddings. Raises WeightsError."""
    found = False
    try:
        for shard in _shards(reference):
            read = _reader(reference, shard)
            tensors, body = _header(read)
            for name, tensor in tensors.items():
                if _EMBEDDINGS.search(name) and len(tensor["shape"]) == 2 and ".layers." not in name:
                    if not (stored_as := _STORED_AS.get(tensor["dtype"])):
                        raise WeightsError("the model's embeddings are quantized")
                    start, end = tensor["data_offsets"]
                    found = True
                    yield read(body + start, end - start).view(stored_as).reshape(tensor["shape"])
    except WeightsError:
        raise
    except Exception as error:  # Which transport errors there are depends on the Hub client's version.
        raise WeightsError(
            f"the safetensors of {reference.name} cannot be read ({first_line(error)})"
        ) from None
    if not found:
        raise WeightsError(f"the safetensors of {reference.name} have no embeddings under a known name")


def _shards(reference: Reference) -> list[str]:
    from huggingface_hub.errors import HfHubHTTPError

    with suppress(HfHubHTTPError):  # Reading the single file will name any real trouble.
        if index := read_json(reference, "model.safetensors.index.json"):
            return sorted(
                {Path(shard).name for name, shard in index["weight_map"].items() if _EMBEDDINGS.search(name)}
            )
    return ["model.safetensors"]


def _reader(reference: Reference, shard: str) -> Callable[[int, int], NDArray[Any]]:
    """Give a function that maps bytes of a shard by their offset and length."""
    import huggingface_hub as hub

    name, revision = reference.name, reference.revision
    file = (
        str(Path(name, shard))
        if reference.is_local
        else hub.try_to_load_from_cache(name, shard, revision=revision)
    )
    if isinstance(file, str):
        return partial(np.memmap, file, np.uint8, "r")
    return partial(_download, hub.hf_hub_url(name, shard, revision=revision))


def _header(read: Callable[[int, int], NDArray[Any]]) -> tuple[dict[str, Any], int]:
    """Give a shard's tensors by name, and the place from which their offsets count."""
    length = int(read(0, 8).view("<u8")[0])
    if length > _MAX_HEADER_BYTES:
        raise ValueError("its header is not that of a safetensors file")
    return json.loads(read(8, length).tobytes()), 8 + length


def _download(url: str, start: int, length: int) -> NDArray[Any]:
    """Fetch a range of bytes into a temporary file, and map it."""
    from huggingface_hub.utils import build_hf_headers

    headers = build_hf_headers() | {"Range": f"bytes={start}-{start + length - 1}"}
    with streamed(url, headers) as (status, blocks), tempfile.TemporaryFile() as copy:
        offset = 0 if status == 206 else start  # A mirror may send it all.
        for block in blocks:
            copy.write(block)
            if copy.tell() >= offset + length:
                break
        copy.flush()
        return np.memmap(copy, np.uint8, "r", offset, length)
