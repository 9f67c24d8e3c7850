"""Find tokens whose embeddings were never trained. It reads only those tensors, and needs no torch."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokcheck.core.errors import first_line
from tokcheck.model.loading.size import MAX_HEADER
from tokcheck.model.loading.spec import Reference
from tokcheck.model.model import Model

_EMBEDDINGS = re.compile(
    r"(?:^|\.)(?:embed_tokens|wte|word_embeddings|shared|tok_embeddings|embed_in|embed_out|lm_head|output)\.weight$"
)
_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
# Rows that training never touched decay together. Set on SmolLM2, whose chat tokens score 0.999 in the base
# model and 0.975 in the instruct one. The third neighbour asks for a cluster, and not one similar token.
_ALIKE = 0.99
_NEIGHBOUR = 3
_BLOCK_ROWS = 4096
_MAX_ANCHORS = 1024


class WeightsError(Exception):
    """The message says why the embeddings cannot be read, as a clause."""


class Untrained(Struct, frozen=True):
    id: int
    token: str
    model: str


def untrained_tokens(model: Model, used: NDArray[np.intp]) -> list[Untrained]:
    """Those of the ids in use that are untrained in the input or the output embeddings."""
    anchors = np.array([token.id for token in model.base.tokenizer.added_tokens], np.intp)
    found: set[int] = set()
    for matrix in _matrices(model.base.reference):
        inside = used[used < len(matrix)]
        found.update(_untrained_rows(matrix, inside, anchors[anchors < len(matrix)]).tolist())
    return [Untrained(id, model.reference.decode([id]), model.name) for id in sorted(found)]


def _untrained_rows(
    matrix: NDArray[Any], used: NDArray[np.intp], added: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Comparing all rows with all would take hours on a large model.

    So each added token in use is compared with every row, and each other token only with the added ones,
    among which are the reserved tokens that make up the untrained cluster.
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
    # A bfloat16 is the upper half of a float32.
    return (
        (rows.astype(np.uint32) << 16).view(np.float32)
        if rows.dtype == np.uint16
        else rows.astype(np.float32)
    )


def _matrices(reference: Reference) -> Iterator[NDArray[Any]]:
    try:
        found = False
        for name in _shards(reference):
            for matrix in _matrices_in(_Weights(reference, name)):
                found = True
                yield matrix
    except WeightsError:
        raise
    except Exception as error:  # Which transport errors there are depends on the Hub client's version.
        raise WeightsError(
            f"the safetensors of {reference.name} cannot be read ({first_line(error)})"
        ) from None
    if not found:
        raise WeightsError(f"the safetensors of {reference.name} have no embeddings under a known name")


def _matrices_in(weights: "_Weights") -> Iterator[NDArray[Any]]:
    size = int.from_bytes(weights.read(0, 8), "little")
    if size > MAX_HEADER:
        raise ValueError("not a safetensors file")
    for name, tensor in json.loads(weights.read(8, 8 + size)).items():
        if _EMBEDDINGS.search(name) and len(tensor["shape"]) == 2 and ".layers." not in name:
            if tensor["dtype"] not in _STORED_AS:
                raise WeightsError("the model's embeddings are quantized")
            start, end = (8 + size + offset for offset in tensor["data_offsets"])
            with weights.part(start, end) as (file, offset):
                yield np.memmap(file, _STORED_AS[tensor["dtype"]], "r", offset, tuple(tensor["shape"]))


def _shards(reference: Reference) -> list[str]:
    index = "model.safetensors.index.json"
    file = Path(reference.name, index)
    if not Path(reference.name).is_dir():
        from huggingface_hub import errors, hf_hub_download

        try:
            file = Path(hf_hub_download(reference.name, index, revision=reference.revision))
        except (errors.EntryNotFoundError, errors.HfHubHTTPError):
            return ["model.safetensors"]  # Reading that will name any real trouble.
    if not file.is_file():
        return ["model.safetensors"]
    shards = json.loads(file.read_bytes())["weight_map"]
    return sorted({Path(shard).name for name, shard in shards.items() if _EMBEDDINGS.search(name)})


class _Weights:
    """One safetensors file: on disk if it is there, or else fetched from the Hub by byte range."""

    def __init__(self, reference: Reference, name: str) -> None:
        self._reference, self._name = reference, name
        self._file: object = str(Path(reference.name, name))
        if not Path(reference.name).is_dir():
            from huggingface_hub import try_to_load_from_cache

            self._file = try_to_load_from_cache(reference.name, name, revision=reference.revision)

    def read(self, start: int, end: int) -> bytes:
        with self.part(start, end) as (file, offset), Path(file).open("rb") as opened:
            opened.seek(offset)
            return opened.read(end - start)

    @contextmanager
    def part(self, start: int, end: int) -> Iterator[tuple[str, int]]:
        """A file that holds these bytes, and where in it they begin."""
        if isinstance(self._file, str):
            yield self._file, start
            return
        from huggingface_hub import get_session, hf_hub_url
        from huggingface_hub.utils import build_hf_headers

        url = hf_hub_url(self._reference.name, self._name, revision=self._reference.revision)
        headers = build_hf_headers() | {"Range": f"bytes={start}-{end - 1}"}
        with tempfile.TemporaryDirectory(prefix="tokcheck-") as folder:
            file = Path(folder, "part")
            request = get_session().stream("GET", url, headers=headers, follow_redirects=True, timeout=60)
            with request as response, file.open("wb") as copy:
                response.raise_for_status()
                offset = 0 if response.status_code == 206 else start  # A mirror may send it all.
                for block in response.iter_bytes():
                    copy.write(block)
                    if copy.tell() >= offset + end - start:
                        break
            yield str(file), offset
