"""Work out the bill of a hosted service, by its own rules."""

from collections.abc import Iterator

from tokcheck.core.settings.declared import FileSettings
from tokcheck.core.shipped import today
from tokcheck.core.targets import Billing, EpochRule, Offer, Service, Target, Training
from tokcheck.core.wording import count, listed
from tokcheck.targets.pricing.estimate import (
    GIVE_A_PRICE,
    METHODS,
    Estimate,
    Workload,
    add_inference,
    cited,
    rate,
    standing,
    unpriced_estimate,
)


def service_estimate(target: Target, work: Workload, settings: FileSettings) -> Estimate:
    service = target.service
    assert service is not None
    name = target.model or _size_tier(service, work)
    offer = service.models[name] if name else Offer()
    epochs = settings.run.epochs or _default_epochs(service.billing, len(work.lengths))
    tokens, how = _epoch_tokens(target, service.billing, work, settings)
    label = f"{target.label} ({name})" if name else target.label
    estimate = unpriced_estimate(target.name, label, tokens, epochs, work.is_estimate, work.count_range)
    assume = estimate.assumptions.append
    if service.uploads and (work.method == "KTO" or (work.is_pairs and not offer.takes_pairs)):
        assume(f"the service is not known to accept {work.method} rows, so this only prices their tokens")
    _set_price(estimate, service, offer, work, settings)
    estimate.assumptions += (*how, *_terms(target, service, epochs, settings), *offer.notes, *service.notes)
    if name and not target.model:
        unsized = "the model's size is unknown, so the smallest is assumed: give --params"
        assume("priced by size; check that the service offers this model" if work.size else unsized)
    add_inference(estimate, work, offer.inference, settings.run)
    return estimate


def _default_epochs(billing: Billing, rows: int) -> int:
    rule = billing.epochs
    if not isinstance(rule, EpochRule):
        return rule or 1
    if rows * rule.usual < rule.fewest_examples:
        return min(rule.most, rule.fewest_examples // max(rows, 1))
    return max(1, rule.most_examples // rows) if rows * rule.usual > rule.most_examples else rule.usual


def _size_tier(service: Service, work: Workload) -> str | None:
    """Find the smallest of the offers by size that takes the model."""
    tiers = sorted(
        (each.max_parameters, name) for name, each in service.models.items() if each.max_parameters
    )
    return next((name for most, name in tiers if not work.size or work.size.parameters <= most), None)


def _epoch_tokens(
    target: Target, billing: Billing, work: Workload, settings: FileSettings
) -> tuple[int, list[str]]:
    """Count the tokens that one epoch is billed for, and list how they were counted."""
    if billing.pads_without_packing and settings.run.packing is False and work.limit:
        padded = f"without packing, every row is billed at {work.limit:,} tokens"
        return len(work.lengths) * work.limit, [padded]
    cut_at = min(filter(None, (target.token_limit(settings.max_length), work.limit)), default=None)
    how = [f"rows are cut at {cut_at:,} tokens"] if cut_at and (work.lengths >= cut_at).any() else []
    if work.is_estimate:
        low, high = work.count_range
        how.append(f"the service counts {low:g} to {high:g} times as many tokens as tokcheck estimates")
    if added := billing.message_tokens:
        how.append(
            f"each message adds {added} tokens plus its role, and each row adds {billing.example_tokens}"
        )
    if work.is_pairs:
        how.append("both answers of a pair are billed, each with the prompt")
    if work.generations:
        return work.tokens(), [*how, work.generation_note]
    return work.tokens(cut_at), how


def _listed_price(training: Training, method: str, is_pairs: bool) -> float | None:
    """Find the most specific price that holds."""
    prices = [getattr(training, f"{method}_dpo")] if is_pairs else [getattr(training, method), training.sft]
    return next((each for each in (*prices, training.any) if each is not None), None)


def _set_price(
    estimate: Estimate, service: Service, offer: Offer, work: Workload, settings: FileSettings
) -> None:
    price, training = settings.run.price_per_million, offer.training if work.has_listed_prices else None
    kinds = [METHODS[work.tuning]] * service.open_models + ["DPO"] * work.is_pairs
    kind = ", ".join(kinds) if work.has_listed_prices else work.method
    if price is not None:
        estimate.assumptions.append(f"{rate(price)} per million, as given")
    elif training and (price := _listed_price(training, work.tuning, work.is_pairs)) is not None:
        estimate.as_of = training.as_of
        estimate.assumption = ", ".join(
            filter(None, (estimate.label, kind, standing(training, training.ends)))
        )
        for_kind = f" for {kind}" if kind else ""
        estimate.assumptions.append(f"{rate(price)} per million{for_kind} ({cited(training, training.ends)})")
    else:
        estimate.assumption = f"no confirmed price is known for {estimate.label}{f', {kind}' if kind else ''}"
        priced = [name for name, each in service.models.items() if each.training]
        others = f" (there are prices for {listed(priced, 20)})" if priced and not offer.training else ""
        estimate.assumptions.append(f"no confirmed price is known: {GIVE_A_PRICE}{others}")
        return
    low, high = (tokens * price / 1e6 for tokens in (estimate.billed_tokens_low, estimate.billed_tokens_high))
    if service.minimum and low < service.minimum.usd:
        charge = f"the minimum charge of {rate(service.minimum.usd)}"
        estimate.assumptions.append(f"{charge} applies, in place of ${low:,.2f} ({cited(service.minimum)})")
        estimate.assumption = ", ".join(filter(None, (estimate.assumption, charge)))
        low, high = service.minimum.usd, max(high, service.minimum.usd)
    estimate.price_per_million = price
    estimate.usd_low = round(low, 6)
    estimate.usd = estimate.usd_high = round(high, 6)


def _terms(target: Target, service: Service, epochs: float, settings: FileSettings) -> Iterator[str]:
    if not settings.run.epochs and service.billing.epochs:
        yield f"{count(int(epochs), 'epoch')}, the default for this job"
    elif not settings.run.epochs:
        yield "one epoch, since the service's default is not known: give --epochs"
    if service.billing.caveat:
        yield service.billing.caveat
    yield from target.doubts
    for what, end in target.ends:
        if end.on <= today():
            yield f"fine-tuning ended for {what} on {end.on}{' (second-hand)' * end.second_hand}"
