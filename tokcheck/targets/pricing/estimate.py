"""These records describe a job and its cost, with the wording that all ways of pricing share."""

import datetime
import math
from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokcheck.core.settings.declared import RunSettings, Tuning
from tokcheck.core.shipped import Cited, today
from tokcheck.core.targets import Inference
from tokcheck.core.wording import count
from tokcheck.model.loading.spec import Size

_OLD_DAYS = 90
METHODS = {"lora": "LoRA", "full": "full tuning"}
GIVE_A_PRICE = "give --price-per-million"


@dataclass(frozen=True)
class Requests:
    """This is the mean request to the tuned model, if each answer in the data stands for one."""

    prompt_tokens: float
    answer_tokens: float


@dataclass(frozen=True)
class Workload:
    """A workload is one epoch of training."""

    # The tokens of each row, or of a pair's longer side, cut at the limit.
    lengths: NDArray[np.int32]
    # The other side of each pair, cut too.
    shorter: NDArray[np.int32]
    # All tokens, with both sides of a pair, and both of an encoder-decoder model.
    total: int
    limit: int | None
    # The task's: SFT, DPO, GRPO and so on.
    method: str
    tuning: Tuning
    # The prices of the services are for training a model to write given answers, and for nothing else.
    has_listed_prices: bool
    is_estimate: bool
    size: Size | None
    requests: Requests | None = None
    # What the true number of tokens may be, as multiples of the number that was counted.
    count_range: tuple[float, float] = (1, 1)
    # In reinforcement learning: how often each prompt is completed, and in how many tokens at most.
    # `lengths` has one completion, and `total` has them all.
    generations: int = 0
    completion: int = 0

    @property
    def generation_note(self) -> str:
        """Say how completions were counted, if there are any."""
        return (
            f"{count(self.generations, 'completion')} a prompt at their full {self.completion:,} tokens"
            * bool(self.generations)
        )

    def tokens(self, cut_at: int | None = None) -> int:
        """Count the epoch's tokens, with each sequence cut at `cut_at` if that is given."""
        sides = (self.lengths, self.shorter) if cut_at else ()
        return self.total - sum(int((each.astype(np.int64) - (cut_at or 0)).clip(0).sum()) for each in sides)

    @property
    def is_pairs(self) -> bool:
        return self.method == "DPO"


class Estimate(Struct, kw_only=True):
    """An estimate is the cost of one way of training. docs/how-to/cost.md describes each field."""

    target: str
    label: str
    billed_tokens: int
    billed_tokens_low: int
    billed_tokens_high: int
    tokens_are_estimates: bool
    epochs: float
    price_per_million: float | None = None
    usd: float | None = None
    usd_low: float | None = None
    usd_high: float | None = None
    inference_usd_per_thousand: float | None = None
    gpu: str | None = None
    gpus: int | None = None
    price_per_hour_low: float | None = None
    price_per_hour_high: float | None = None
    hours_low: float | None = None
    hours_high: float | None = None
    fits_in_memory: bool | None = None
    as_of: datetime.date | None = None
    # The main assumption in a few words, for the summary. None when the user gave the price.
    assumption: str | None = None
    assumptions: list[str] = []


def unpriced_estimate(
    target: str, label: str, tokens: int, epochs: float, is_rough: bool, span: tuple[float, float] = (1, 1)
) -> Estimate:
    """Start an estimate for `tokens` in each epoch. `span` is as a workload's `count_range`."""
    billed = round(tokens * epochs)
    low, high = token_range(billed, span)
    return Estimate(
        target=target,
        label=label,
        billed_tokens=billed,
        billed_tokens_low=low,
        billed_tokens_high=high,
        tokens_are_estimates=is_rough,
        epochs=epochs,
    )


def token_range(tokens: int, count_range: tuple[float, float]) -> tuple[int, int]:
    low, high = count_range
    return math.floor(tokens * low), math.ceil(tokens * high)


def standing(figures: Cited, ends: datetime.date | None = None) -> str:
    """Say in a few words how far a figure can be trusted."""
    words = ["second-hand"] * figures.second_hand
    words.append("undated, read " * figures.undated + str(figures.as_of or figures.source))
    if ends and ends < today():
        words[-1] = f"old, superseded on {ends}"
    elif figures.as_of and (days := (today() - figures.as_of).days) > _OLD_DAYS:
        words.append(f"{days // 30} months old")
    return ", ".join(words)


def cited(figures: Cited, ends: datetime.date | None = None) -> str:
    return f"{standing(figures, ends)}: {figures.source}" if figures.as_of else f"from {figures.source}"


def rate(usd: float) -> str:
    return f"${usd:,.2f}" if round(usd, 2) == usd else f"${usd:g}"


def add_inference(estimate: Estimate, work: Workload, known: Inference | None, settings: RunSettings) -> None:
    """Add the cost of using the tuned model, if its prices are given or `known`."""
    given = settings.input_price, settings.output_price
    listed = (known.input * known.surcharge, known.output * known.surcharge) if known else (None, None)
    reading, writing = (other if own is None else own for own, other in zip(given, listed, strict=True))
    if not work.requests or reading is None or writing is None:
        return
    prompt, answer = work.requests.prompt_tokens, work.requests.answer_tokens
    estimate.inference_usd_per_thousand = round((prompt * reading + answer * writing) / 1000, 6)
    origin = cited(known) if known and None in given else "as given"
    estimate.assumptions.append(
        f"a request reads {prompt:,.0f} tokens at {rate(round(reading, 6))} and writes {answer:,.0f} "
        f"at {rate(round(writing, 6))} per million ({origin})"
    )
    if known and known.hosting_per_hour:
        estimate.assumptions.append(f"hosting the tuned model adds {rate(known.hosting_per_hour)} an hour")
