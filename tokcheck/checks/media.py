"""The media/* rules check a row's images."""

from collections.abc import Iterator
from itertools import islice

from tokcheck.analysis.boxes import BOX_SCREEN, Box, boxes_in_objects, boxes_in_text
from tokcheck.batch.rows import Batch
from tokcheck.checks.support.samples import PIXEL, chat, rows
from tokcheck.checks.support.stages import examples, tokens
from tokcheck.checks.support.violations import in_field
from tokcheck.core.row import Cause, Row
from tokcheck.core.rule import Sample, Violation

_SCALES = {"thousand": "the scale of 0 to 1,000", "one": "the scale of 0 to 1"}


def _picture(image: str, answer: str = "An oak.") -> Sample:
    return rows(chat("user: <image>What is this?", f"assistant: {answer}", images=[image]))


@examples.rule(
    "media/missing",
    "error",
    hint="Restore the file. If the images are in another folder, name it with --media-dir.",
    failing=_picture("oak.jpg"),
    passing=_picture(PIXEL),
    once="if every row",
)
def missing(batch: Batch) -> Iterator[Violation]:
    """An image file is missing.

    Trainers open an image only when its batch comes up, so the job crashes part of the way through.
    tokcheck looks for a relative path beside the data file, and then in the working directory. With
    --media-dir it looks only there. An image at a URL is never downloaded, and is listed as not checked.
    """
    return batch.errors(Cause.MISSING_MEDIA)


@examples.rule(
    "media/unreadable",
    "error",
    hint="Download the image again, or remove the row.",
    failing=_picture("data:image/png;base64,PGh0bWw+"),
    passing=_picture(PIXEL),
    blocking=True,
)
def unreadable(batch: Batch) -> Iterator[Violation]:
    """An image is truncated, or is not an image.

    A failed download often leaves half a file, or an error page under the image's name. tokcheck decodes
    every image in full. This rule also reports an image whose size makes the model's processor raise an
    error.
    """
    return batch.errors(Cause.BAD_MEDIA)


@tokens.extend(unreadable)
def _refused(batch: Batch) -> Iterator[Violation]:
    for violation in batch.errors(Cause.IMAGE_REFUSED):
        violation.hint = "Crop or pad the image, or remove the row."
        yield violation


@examples.rule(
    "media/box-outside",
    "warning",
    hint="Convert the boxes to the model's scale, or correct this one.",
    failing=_picture(PIXEL, "An oak <box>(120,80),(1400,900)</box>"),
    passing=_picture(PIXEL, "An oak <box>(120,80),(1000,900)</box>"),
    rare=BOX_SCREEN,
)
def box_outside(batch: Batch) -> Iterator[Violation]:
    """A bounding box lies outside the image.

    Models use different scales for boxes. Qwen2.5-VL uses pixels, while Qwen2-VL, Qwen3-VL, InternVL, GLM
    and Gemma use 0 to 1,000. Data on the wrong scale teaches the model to point at the wrong place.

    For any other model, a box in tags must be within 0 to 1,000, and a `bbox_2d` is reported only if it is
    outside on both scales. The boxes in ms-swift's `objects` column are in pixels, or from 0 to 1 if the
    column says so.
    """
    vision = batch.context.model and batch.context.model.config.vision
    for row, field in batch.matching(BOX_SCREEN):
        boxes = boxes_in_text(field.text, vision.model_type if vision else "") if row.images else ()
        for message, span in islice(
            ((found, span) for box, span in boxes if (found := _outside(box, row))), 1
        ):
            yield in_field(message, row, field, *span)
    for row in [row for row in batch.rows if row.images]:
        for box, at in boxes_in_objects((row.record or {}).get("objects")):
            if problem := _outside(box, row):
                yield Violation(problem, row, ("objects", "bbox", at))
                break


def _outside(box: Box, row: Row) -> str | None:
    """Say how a box lies outside, if it does so for every image of its row."""
    sizes = [each.size for each in row.images if each.size]
    if len(sizes) < len(row.images) and box.scale not in _SCALES:
        return None  # Only the picture could tell.
    if any(box.is_inside(*size) for size in sizes or [(0, 0)]):
        return None
    corners = ", ".join(f"{each:g}" for each in box.corners)
    scale = _SCALES.get(box.scale) or "the picture of {}×{} pixels".format(*sizes[0])
    return f"The box ({corners}) lies outside {scale}" + f", and {_SCALES['thousand']}" * (
        box.scale == "unknown"
    )
