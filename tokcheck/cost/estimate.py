"""The cost line: tokens, times epochs, times a price."""

import datetime

from msgspec import Struct

from tokcheck.core.settings import Settings
from tokcheck.core.shipped import load_shipped


class _ReferencePrice(Struct, frozen=True, forbid_unknown_fields=True):
    usd_per_million: float
    describes: str
    source: str
    as_of: datetime.date


class Estimate(Struct, frozen=True):
    billed_tokens: int
    epochs: float
    price_per_million: float
    usd: float
    # Where the price came from, when the user gave none.
    assumption: str | None


def estimate_cost(tokens_per_epoch: int, settings: Settings) -> Estimate:
    price, assumption = settings.price_per_million, None
    if price is None:
        reference = load_shipped("prices.toml", _ReferencePrice)
        price, assumption = reference.usd_per_million, f"{reference.describes}, {reference.as_of}"
    billed = round(tokens_per_epoch * settings.epochs)
    return Estimate(billed, settings.epochs, price, round(billed * price / 1e6, 6), assumption)
