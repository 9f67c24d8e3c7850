"""Estimate the hours and money of training on your own GPUs. docs/how-to/cost.md gives the method."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from tokcheck.core.errors import TokcheckError, did_you_mean
from tokcheck.core.patterns import regex
from tokcheck.core.settings.declared import RunSettings, Usd
from tokcheck.core.shipped import Cited, overridden, read_shipped
from tokcheck.core.wording import magnitude
from tokcheck.model.loading.spec import Size
from tokcheck.targets.pricing.batches import padded_sum
from tokcheck.targets.pricing.estimate import (
    METHODS,
    Estimate,
    Workload,
    add_inference,
    cited,
    standing,
    unpriced_estimate,
)

# The least and the most of its peak that a GPU reaches on the tokens in a batch, padding included. In
# published runs, the H100 is harder to keep busy than the GPUs before it.
_USE, _USE_OF_FASTEST, _FASTEST_TFLOPS = (0.30, 0.70), (0.18, 0.50), 500
# On its real tokens, the published run without packing reached this part of the least.
_UNPACKED = 0.4
_FLOPS_PER_PARAMETER = {"lora": 4, "full": 6}
# Weights in bf16; or weights, gradients and AdamW's state in mixed precision.
_BYTES_PER_PARAMETER = {"lora": 2, "full": 18}
# The published runs of smaller models are pre-training, with batches far larger than a fine-tune's.
_SMALL_MODEL = 1e9
_NOISE_IN_NAME = regex(r"nvidia|geforce|rtx|sxm\d?|80 ?gb|[ _-]")

Positive = Annotated[float, Meta(gt=0)]


class Speed(Cited, frozen=True):
    tflops: Positive
    memory_gb: Positive


class Rent(Cited, frozen=True):
    low: Usd
    high: Usd | None = None


class Gpu(Struct, frozen=True, forbid_unknown_fields=True):
    speed: Speed
    label: str = ""
    price: Rent | None = None


def known_gpus(settings: RunSettings) -> dict[str, Gpu]:
    shipped, own = read_shipped("gpus.toml"), settings.gpu_types
    return {
        name: overridden(shipped.get(name, {}), own.get(name, {}), Gpu, f"gpu-types.{name}")
        for name in shipped | own
    }


def chosen_gpu(settings: RunSettings) -> str | None:
    """Find the known GPU that --gpu names, however it is spelt."""
    known = list(known_gpus(settings))
    if settings.gpu is None:
        if settings.price_per_hour is not None:
            raise TokcheckError(f"--price-per-hour needs --gpu: choose from {', '.join(known)}.")
        return None
    by_spelling = {_NOISE_IN_NAME.sub("", name.lower()): name for name in reversed(known)}
    spelling = _NOISE_IN_NAME.sub("", settings.gpu.lower())
    name = settings.gpu if settings.gpu in known else by_spelling.get(spelling)
    if name is None:
        raise TokcheckError(
            f'Unknown GPU "{settings.gpu}": choose from {", ".join(known)}, or add one under [gpu-types] '
            f"in the config.{did_you_mean(settings.gpu, known)}"
        )
    return name


def gpu_estimate(name: str, work: Workload, settings: RunSettings) -> Estimate:
    if (size := work.size) is None:
        raise TokcheckError("The model's size is not in its files: give it with --params, as in --params 8B.")
    gpu, epochs, gpus = known_gpus(settings)[name], settings.epochs or 1, settings.gpus
    real, lengths = work.tokens(), work.lengths.astype(np.float64)
    batched: float = real
    if not settings.packing:
        batched = real * padded_sum(work.lengths, settings.batch_size) / float(lengths.sum())
    # DPO also runs each pair forward through the reference model, and GRPO has to write its tokens first.
    per_parameter = _FLOPS_PER_PARAMETER[work.tuning] + 2 * (work.is_pairs or bool(work.generations))
    attention = 12 * _attention_width(size) * float(lengths @ lengths / lengths.sum())
    per_token = per_parameter * (size.parameters - size.idle) + attention
    peak_hours_per_token = epochs * per_token / (gpu.speed.tflops * 1e12) / 3600
    worst, best = _use(gpu)
    slowest = max(batched, 0 if settings.packing else real / _UNPACKED) / worst
    least, most = peak_hours_per_token * batched / best, peak_hours_per_token * slowest

    needed = _BYTES_PER_PARAMETER[work.tuning] * size.parameters / 1e9
    label = f"{gpus} × {gpu.label or name}" if gpus > 1 else gpu.label or name
    estimate = unpriced_estimate("gpu", label, real, epochs, is_rough=False)
    estimate.gpu, estimate.gpus = name, gpus
    estimate.hours_low, estimate.hours_high = least / gpus, most / gpus
    estimate.fits_in_memory = needed < gpus * gpu.speed.memory_gb
    estimate.assumptions = _method(work, size, settings, gpu, per_parameter, batched / real)
    if work.limit and (work.lengths >= work.limit).any():
        estimate.assumptions.append(f"rows are cut at {work.limit:,} tokens")
    estimate.assumptions += ["peak speed and memory are second-hand figures"] * gpu.speed.second_hand
    if not estimate.fits_in_memory:
        estimate.assumptions.append(
            "it will not fit in memory without quantizing, offloading or more --gpus: "
            f"{METHODS[work.tuning]} needs {needed:,.0f} GB before activations"
        )
    given = settings.price_per_hour
    if rent := gpu.price if given is None else Rent(low=given, source="--price-per-hour"):
        low, high = rent.low, max(rent.low, rent.high or 0)
        estimate.price_per_hour_low, estimate.price_per_hour_high, estimate.as_of = low, high, rent.as_of
        estimate.usd_low, estimate.usd_high = (
            max(round(hours * price, 6), 1e-6 * bool(price)) for hours, price in ((least, low), (most, high))
        )
        estimate.usd = estimate.usd_high
    price = f"price per hour ({cited(rent)})" if rent else "no price is known: give --price-per-hour"
    estimate.assumptions.append(price)
    packing = "packed" if settings.packing else "padded"
    verdict = [] if estimate.fits_in_memory else ["it will not fit in memory"]
    rented = f"price {standing(rent)}" if rent and rent.as_of else "" if rent else price
    estimate.assumption = ", ".join(
        filter(None, (label, METHODS[work.tuning], packing, work.generation_note, rented, *verdict))
    )
    add_inference(estimate, work, None, settings)
    return estimate


def _use(gpu: Gpu) -> tuple[float, float]:
    return _USE_OF_FASTEST if gpu.speed.tflops > _FASTEST_TFLOPS else _USE


def _attention_width(size: Size) -> float:
    """Give layers times width. Failing those, a model has about 12·L·d² parameters, and d = 128·L."""
    return size.attention_width or float((128 * size.parameters / 12) ** (2 / 3) / 128)


def _method(
    work: Workload, size: Size, settings: RunSettings, gpu: Gpu, per_parameter: int, growth: float
) -> list[str]:
    """List the assumptions that the arithmetic rests on."""
    active = f", {magnitude(size.parameters - size.idle)} of them active," if size.idle else ""
    worst, best = _use(gpu)
    worst *= 1 if settings.packing else _UNPACKED
    padding = f"padding batches of {settings.batch_size} adds {growth - 1:.0%} more tokens"
    padding += "; --packing avoids it" * work.has_listed_prices
    generating = (
        f"{work.generation_note}: shorter ones cost less, but writing them is far slower than training"
    )
    return [
        f"{METHODS[work.tuning]} of {magnitude(size.parameters)} parameters{active} according to "
        f"{size.source}: {per_parameter} FLOPs per parameter per token, plus attention at these lengths",
        f"the GPU runs at {worst:.0%} to {best:.0%} of its peak speed, as in published runs; "
        "tokcheck has not measured this",
        "rows are packed" if settings.packing else padding,
        *[generating] * bool(work.generations),
        *["one epoch, unless you give --epochs"] * (not settings.epochs),
        *["a model this small rarely keeps a GPU busy, so expect the slow end or worse"]
        * (size.parameters < _SMALL_MODEL),
        "start-up, evaluation and saving take extra time",
    ]
