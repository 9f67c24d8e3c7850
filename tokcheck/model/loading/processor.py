"""Ask a vision model's own processor what it puts in place of each image. This needs no torch."""

import warnings
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from tokcheck.core.errors import first_line
from tokcheck.model.loading.spec import Reference, Vision

ImageSize = tuple[int, int]

# Only the shapes matter, and these make a blank image ten times quicker to process.
_QUICKLY = {"do_rescale": False, "do_normalize": False, "resample": 0}
_PROBE_SIZES = ((96, 64), (64, 160))


def describe_processor(reference: Reference, vision: Vision, offline: bool) -> Vision:
    """Find the image token, if replacing it with `replacements` gives the processor's own ids."""
    try:
        processor = load_processor(reference, vision.model_type, offline)
        token = str(processor.image_token)
        text, sizes = f"Look:\n{token}\nand {token}Which?", _PROBE_SIZES
        first, second = replacements(processor, token, sizes)
        own = processor.tokenizer(f"Look:\n{first}\nand {second}Which?", add_special_tokens=False)[
            "input_ids"
        ]
        if own == _ids(processor, text, sizes):
            return Vision(vision.model_type, token)
        why = "its processor changes the text as well as the image placeholders"
    except Exception as error:  # Each processor has needs and errors of its own.
        why = f"its processor does not load here ({first_line(error)})"
    return Vision(vision.model_type, why_not=why)


def load_processor(reference: Reference, model_type: str, offline: bool) -> Any:
    import transformers
    from transformers.models.auto.processing_auto import PROCESSOR_MAPPING_NAMES

    options = {
        "revision": reference.revision,
        "trust_remote_code": reference.trust_remote_code,
        "local_files_only": offline,
    }
    with warnings.catch_warnings(action="ignore"):
        try:
            return transformers.AutoProcessor.from_pretrained(reference.name, **options)
        except (ImportError, ValueError):
            whole = getattr(transformers, PROCESSOR_MAPPING_NAMES.get(model_type, ""), None)
            parts: list[str] = getattr(whole, "get_attributes", list)()
            if whole is None or parts[-1:] != ["video_processor"]:
                raise
        # Only its part for video needs torch.
        without_video = type(
            whole.__name__, (whole,), {"get_attributes": classmethod(lambda kind: parts[:-1])}
        )
        return without_video.from_pretrained(reference.name, **options)  # type: ignore[attr-defined]


def replacements(processor: Any, token: str, sizes: Sequence[ImageSize]) -> list[str]:
    """Give the text for each image of one row. Some processors tile a lone image, and not one of several."""
    tokenizer = processor.tokenizer
    ids = _ids(processor, tokenizer.eos_token.join([token] * len(sizes)), sizes, **_QUICKLY)
    runs = (list(run) for is_gap, run in groupby(ids, lambda id: id == tokenizer.eos_token_id) if not is_gap)
    return [tokenizer.decode(run, clean_up_tokenization_spaces=False) for run in runs]


def _ids(processor: Any, text: str, sizes: Sequence[ImageSize], **options: object) -> list[int]:
    from PIL import Image

    images = [Image.new("RGB", size) for size in sizes]
    output = processor(text=[text], images=[images], add_special_tokens=False, **options)
    return list(map(int, output["input_ids"][0]))
