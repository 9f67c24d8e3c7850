"""How large a model is, learnt without downloading its weights."""

import contextlib
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from tokcheck.model.loading.cache import remembered
from tokcheck.model.loading.spec import ModelSpec, Reference, Size

# Causal masks, rotary tables and position numbers are stored beside the weights, and are not parameters.
_BUFFER = re.compile(r"\.(?:attn|attention)\.(?:masked_)?bias$|inv_freq$|position_ids$")
# Of a safetensors file, as its format has it.
MAX_HEADER = 100 << 20


def measured_size(spec: ModelSpec) -> Size | None:
    """From the shapes in the safetensors headers where they can be had, and else from the config."""
    guess, reference = spec.config.size, spec.reference
    if guess and guess.is_quantized:
        return guess  # Several parameters are packed into each stored number.
    is_local = Path(reference.name).is_dir()
    total = _count(reference) if is_local else remembered(reference, "parameters", lambda: _count(reference))
    if not total:
        return guess
    return replace(guess or Size(total, 0, None, ""), parameters=total, source="its safetensors headers")


def _count(reference: Reference) -> int | None:
    shapes = _local_shapes(Path(reference.name)) if Path(reference.name).is_dir() else _hub_shapes(reference)
    # Which transport errors there are depends on the Hub client's version. The config then serves.
    with contextlib.suppress(Exception):
        return sum(math.prod(shape) for name, shape in shapes if not _BUFFER.search(name))
    return None


def _local_shapes(folder: Path) -> Iterator[tuple[str, list[int]]]:
    for file in folder.glob("model*.safetensors"):
        with file.open("rb") as opened:
            header = json.loads(opened.read(min(int.from_bytes(opened.read(8), "little"), MAX_HEADER)))
        yield from ((name, tensor["shape"]) for name, tensor in header.items() if name != "__metadata__")


def _hub_shapes(reference: Reference) -> Iterator[tuple[str, list[int]]]:
    from tokcheck.model.loading.resolve import can_reach

    if can_reach(reference):
        from huggingface_hub import HfApi

        for file in (
            HfApi()
            .get_safetensors_metadata(reference.name, revision=reference.revision)
            .files_metadata.values()
        ):
            yield from ((name, tensor.shape) for name, tensor in file.tensors.items())
